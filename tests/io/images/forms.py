"""One small study's scans, saved as each tool saves them."""

import gzip

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2

from nimiss.data.space import Surface
from nimiss.options.study import StudyOptions
from nimiss.workflows.inputs.outcomes import load_outcomes
from nimiss.workflows.inputs.table import load_table
from nimiss.workflows.run import Run

SHAPE = (5, 6, 4)
SIZE = 120
AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2.5, 0, -20], [0, 0, 3, -6], [0, 0, 0, 1]])
STEP = 1 / 256  # every form holds multiples of it exactly


def study(people=12, seed=0):
    """A table and rows × SIZE values. Three scans have lost a face of the volume."""
    rng = np.random.default_rng(seed)
    person, wave = np.divmod(np.arange(3 * people), 3)
    table = pd.DataFrame(
        {"id": [f"p{n:02}" for n in person], "wave": wave + 1, "group": np.array(["a", "b"])[person % 2]}
    )
    table["age"] = np.round(10 + 2 * wave + rng.uniform(-1, 1, len(table)), 2)
    values = 20 + rng.normal(size=(people, SIZE))[person] + rng.normal(size=(len(table), SIZE))
    values = np.round((values + 0.3 * table.age.to_numpy()[:, None]) / STEP) * STEP
    values.reshape(-1, *SHAPE)[[1, 8, 9], :, :, 0] = np.nan
    return table, values


def sheet(rows=12, columns=10):
    """A flat mesh whose vertex r × columns + c lies at (0, c, r)."""
    r, c = np.divmod(np.arange(rows * columns), columns)
    v = np.flatnonzero((r < rows - 1) & (c < columns - 1))
    faces = np.concatenate([np.c_[v, v + 1, v + columns], np.c_[v + 1, v + columns + 1, v + columns]])
    return Surface(np.c_[0 * r, c, r].astype(float), faces.astype(np.int32))


def surface_image(surface, structure=None):
    meta = {"AnatomicalStructurePrimary": structure} if structure else {}
    points = nib.gifti.GiftiDataArray(surface.coordinates.astype("f4"), "pointset", meta=meta)
    return nib.GiftiImage(darrays=[points, nib.gifti.GiftiDataArray(surface.faces, "triangle")])


def brain_models():
    """Two cortices of 50 vertices, less a row of medial wall, and 30 voxels."""
    cortices = [
        cifti2.BrainModelAxis.from_surface(np.arange(5, 50), 50, f"cortex_{side}") for side in ("left", "right")
    ]
    voxels = np.zeros(SHAPE, bool)
    voxels[:, :, 1] = True
    return cortices[0] + cortices[1] + cifti2.BrainModelAxis.from_mask(voxels, "thalamus_left", AFFINE)


def volumes(rows):
    return np.moveaxis(np.reshape(rows, (-1, *SHAPE)), 0, -1)


def nifti(rows, dtype="f4", kind=nib.Nifti1Image):
    data = volumes(rows).astype(dtype)
    return kind(data[..., 0] if data.shape[3] == 1 else data, AFFINE)


def scaled_nifti(rows):
    """The intercept is no multiple of the step, so 0 cannot be stored exactly."""
    image = nifti(np.round((np.nan_to_num(rows) - 16) / STEP), "i2")
    image.header.set_slope_inter(STEP, 16 + 2**-19)
    return image


def big_endian_nifti(rows):
    image = nifti(rows)
    return nib.Nifti1Image(image.dataobj, AFFINE, image.header.as_byteswapped(">"))


def mgh_surface(rows):
    data = np.reshape(rows, (-1, SIZE)).T.astype("f4")[:, None, None]
    return nib.MGHImage(data[..., 0] if data.shape[3] == 1 else data, np.eye(4))


def gifti(rows, structure="CortexLeft"):
    arrays = [nib.gifti.GiftiDataArray(row.astype("f4")) for row in np.reshape(rows, (-1, SIZE))]
    return nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=structure))


def dscalar(rows, axis=None):
    rows = np.reshape(rows, (-1, SIZE)).astype("f4")
    names = cifti2.ScalarAxis([f"map {number}" for number in range(len(rows))])
    return nib.Cifti2Image(rows, (names, brain_models() if axis is None else axis))


def pscalar(rows):
    models = brain_models()
    return dscalar(rows, cifti2.ParcelsAxis.from_brain_models([(f"P{n}", models[n : n + 1]) for n in range(SIZE)]))


def save_brik(stem, rows, labels, packed=False):
    """Scaled shorts, with the attributes of AFNI's README.attributes. AFNI's x and y run the other way."""
    count = len(labels)
    attributes = {
        "DATASET_RANK": [3, count],
        "DATASET_DIMENSIONS": list(SHAPE),
        "DELTA": [2.0, -2.5, 3.0],
        "IJK_TO_DICOM_REAL": (AFFINE[:3] * [[-1], [-1], [1]]).ravel().tolist(),
        "BRICK_TYPES": [1] * count,
        "BRICK_FLOAT_FACS": [STEP] * count,
        "BRICK_LABS": "~".join(labels),
        "BYTEORDER_STRING": "LSB_FIRST",
        "TEMPLATE_SPACE": "MNI_2009c_asym",
    }
    head = ""
    for name, value in attributes.items():
        kind = "string" if isinstance(value, str) else "float" if isinstance(value[0], float) else "integer"
        text = f"'{value}~" if kind == "string" else " ".join(map(str, value))
        head += f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(value) + (kind == 'string')}\n{text}\n"
    stem.with_name(stem.name + ".HEAD").write_text(head)
    brick = np.round(np.nan_to_num(volumes(rows)) / STEP).astype("<i2").tobytes(order="F")
    stem.with_name(stem.name + ".BRIK" + ".gz" * packed).write_bytes(gzip.compress(brick) if packed else brick)


def _saved(make, ending):
    def save(stem, rows):
        make(rows).to_filename(stem.with_name(stem.name + ending))
        return stem.name + ending

    return save


def _brik(packed):
    def save(stem, rows):
        rows = np.reshape(rows, (-1, SIZE))
        labels = ["Full_Fstat", *(f"pos#{number}_Coef" for number in range(len(rows)))]
        save_brik(stem.with_name(stem.name + "+tlrc"), np.r_[np.ones((1, SIZE)), rows], labels, packed)
        return f"{stem.name}+tlrc" + ("[pos#0_Coef]" if len(rows) == 1 else "[1..$]")

    return save


# Each saves one scan or several under a stem, and returns the name to give nimiss.
FORMS = {
    "nii": _saved(nifti, ".nii"),
    "nii.gz with zeros": _saved(lambda rows: nifti(np.nan_to_num(rows)), ".nii.gz"),
    "float64 NIfTI-2": _saved(lambda rows: nifti(rows, "f8", nib.Nifti2Image), ".nii"),
    "big-endian": _saved(big_endian_nifti, ".nii"),
    "scaled int16": _saved(scaled_nifti, ".nii.gz"),
    "hdr and img": _saved(lambda rows: nifti(rows, kind=nib.Nifti1Pair), ".img"),
    "BRIK": _brik(packed=False),
    "BRIK.gz": _brik(packed=True),
    "mgz": _saved(lambda rows: nifti(rows, kind=nib.MGHImage), ".mgz"),
    "mgh surface": _saved(mgh_surface, ".mgh"),
    "gifti": _saved(gifti, ".func.gii"),
    "dscalar": _saved(dscalar, ".dscalar.nii"),
    "pscalar": _saved(pscalar, ".pscalar.nii"),
}


def save_study(folder, form, table, values):
    """The path of a table whose column `file` names each row's scan."""
    (folder / "scans").mkdir(exist_ok=True)
    names = [FORMS[form](folder / "scans" / f"scan{row}", scan) for row, scan in enumerate(values)]
    table.assign(file=[f"scans/{name}" for name in names]).to_csv(folder / "scans.tsv", sep="\t", index=False)
    return folder / "scans.tsv"


def load(source, **given):
    """(space, rows × outcomes, the run)."""
    options = StudyOptions(**given)
    run = Run(options)
    with run.cleanup:
        paths = [options.images] if options.images else []
        table = load_table(source, options, run, named=["id"], paths=paths)
        outcomes = load_outcomes(table, source, options, run, subject="id", left=None)
        values = np.hstack([chunk.load() for chunk in outcomes.chunks(50)])
        assert (outcomes.counts == np.isfinite(values).sum(axis=1)).all()
    return outcomes.space, values, run
