"""The demo's study, as the files that a lab would have."""

from pathlib import Path

import nibabel as nib
import numpy as np

from nimiss.io.results import write_table
from nimiss.simulate.demo_study import generate_demo


def write_demo_files(folder: Path, seed: int = 0) -> None:
    study = generate_demo(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, table in study.tables.items():
        write_table(table, folder / f"{name}.tsv")
    np.savez(folder / "connectomes.npz", allow_pickle=False, **study.connectomes)
    volumes = dict(zip(study.tables["visits"]["image"], study.volumes, strict=True))
    for name, volume in (volumes | {"mask.nii.gz": study.mask.astype(np.uint8)}).items():
        image = nib.Nifti1Image(volume, study.affine)
        image.set_sform(study.affine, "mni")
        image.header.set_xyzt_units("mm")
        image.to_filename(folder / name)
