"""Reading images, writing maps and simulating clusters, at the size of a whole brain."""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from scipy import ndimage

from benchmarks.timing import Row, median_time
from nimiss.data.space import Grid
from nimiss.options.study import StudyOptions
from nimiss.parallel import allocated_cores, open_runner, thread_map
from nimiss.spatial.smoothness import Acf, simulate_cluster_sizes
from nimiss.workflows.inputs.outcomes import load_outcomes
from nimiss.workflows.inputs.table import load_table
from nimiss.workflows.run import Run

AFFINE = np.array([[-2.0, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])


def brain_mask():
    """An ellipsoid of about 200,000 voxels in the 2 mm MNI grid."""
    i, j, k = np.indices((91, 109, 91))
    return ((i - 45) / 34) ** 2 + ((j - 54) / 42.6) ** 2 + ((k - 42) / 33) ** 2 < 1


def save_scans(folder, scans, ending, seed=0):
    """scans.tsv and mask.nii.gz for a study of three waves with dropout. One scan in five lacks its lowest slices."""
    rng, mask = np.random.default_rng(seed), brain_mask()
    person, wave = np.divmod(np.arange(3 * scans), 3)
    kept = np.flatnonzero(wave < rng.choice([1, 2, 3], scans, p=[0.15, 0.2, 0.65])[person])[:scans]
    table = pd.DataFrame({"id": person[kept], "wave": wave[kept] + 1, "group": person[kept] % 2})
    table["age"] = (2 * table.wave + rng.uniform(-1, 1, scans)).round(2)
    table["file"] = [f"scan{row}{ending}" for row in range(scans)]
    table.to_csv(folder / "scans.tsv", sep="\t", index=False)
    nib.Nifti1Image(mask.astype("u1"), AFFINE).to_filename(folder / "mask.nii.gz")
    fields = np.array([ndimage.gaussian_filter(rng.standard_normal(mask.shape, "f4"), 1.5)[mask] for _ in range(16)])
    fields /= fields.std()
    people = rng.standard_normal((scans, 16), "f4") / 4
    blob = (np.linalg.norm(np.argwhere(mask) - [30, 50, 55], axis=1) < 6).astype("f4")
    header = nib.Nifti1Image(mask.astype("f4"), AFFINE).to_bytes()[: -4 * mask.size]

    def save(row):
        own = np.random.default_rng([seed, row])
        weights = people[table.id[row]] + own.standard_normal(16, "f4") / 4
        volume = np.zeros(mask.shape, "f4", order="F")
        noise = own.standard_normal(len(blob), "f4")
        volume[mask] = weights @ fields + noise + 0.3 * table.age[row] * table.group[row] * blob
        volume[:, :, : 16 * (row % 5 == 0)] = 0
        content = header + volume.tobytes(order="F")
        (folder / table.file[row]).write_bytes(igzip.compress(content, 1) if ending.endswith("gz") else content)

    thread_map(save, range(scans), allocated_cores())


def read_all(folder, **given):
    options = StudyOptions(images="file", **given)
    run = Run(options)
    with run.cleanup:
        table = load_table(folder / "scans.tsv", options, run, named=["id"], paths=["file"])
        outcomes = load_outcomes(table, folder / "scans.tsv", options, run, subject="id", left=None)
        return sum(thread_map(lambda chunk: chunk.load().shape[1], outcomes.chunks(), run.jobs))


def gzipped_images():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_scans(folder, 2000, ".nii.gz")
        seconds, voxels = median_time(lambda: read_all(folder, mask=folder / "mask.nii.gz"), warm=False)
    return Row("gzipped", f"check, stage and read back 2,000 .nii.gz files of {voxels:,} voxels", "", seconds, None)


def acf_clusters():
    grid, acf = Grid(brain_mask(), AFFINE), Acf(0.578615, 6.37267, 14.402)
    with open_runner(allocated_cores(), None) as runner:
        seconds, _ = median_time(lambda: simulate_cluster_sizes(grid, acf, 0.005, "faces", 1000, 0, runner), 1, False)
    return Row("acf", f"1,000 fields of {grid.size:,} voxels with a FWHM of 16 mm, clustered", "", seconds, None)


CASES = {"gzipped": gzipped_images, "acf": acf_clusters}
