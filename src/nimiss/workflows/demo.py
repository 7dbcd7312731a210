"""The demo's study, as the files that a lab would have."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from nimiss.errors import InputError
from nimiss.io.folder import OutputFolder, read_record
from nimiss.io.results import write_table
from nimiss.simulate.demo_study import generate_demo
from nimiss.version import __version__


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


def save_demo(folder: OutputFolder, seed: int) -> None:
    try:
        folder.claim("demo")
        folder.publish(lambda staged: write_demo_files(staged, seed), _record(seed))
    finally:
        folder.release(keep_chunks=False)


def holds_demo(folder: Path, seed: int) -> bool:
    try:
        return _record(seed).items() <= read_record(folder).items()
    except InputError:
        return False


def _record(seed: int) -> dict[str, Any]:
    return {"command": "demo", "seed": seed, "versions": {"nimiss": __version__}}
