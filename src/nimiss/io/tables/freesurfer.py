"""What is particular to the tables of aparcstats2table and asegstats2table."""

import re
from collections.abc import Sequence

# The first heading names the measure, such as lh.aparc.a2009s.thickness or Measure:volume, and the IDs stand under it.
_ID_HEADING = re.compile(r"[lr]h\.[\w.-]+\.(?:area|volume|thickness\w*|\w+curv|foldind|curvind)|Measure:\w+", re.I)
_PARCEL = re.compile(r"[lr]h_.+_(?:area|volume|thickness)", re.I)
_WHOLE_BRAIN = re.compile(
    r"[lr]h_(?:MeanThickness|WhiteSurfArea)_\w+|eTIV|EstimatedTotalIntraCranialVol|(?:[lr]h)?SurfaceHoles"
    r"|(?:[lr]h)?(?:Cortex|CerebralWhiteMatter|CorticalWhiteMatter)Vol|(?:SubCort|Total)GrayVol"
    r"|(?:BrainSeg|SupraTentorial|Mask)Vol(?:NotVent\w*|-to-eTIV)?",
    re.I,
)
_MAY_BE_EMPTY = re.compile(r"hypointensities|5th-Ventricle|vessel|Optic-Chiasm|SurfaceHoles", re.I)


def is_id_heading(column: str) -> bool:
    return bool(_ID_HEADING.fullmatch(column))


def is_whole_brain(column: str) -> bool:
    """Whether a column is one of the totals that FreeSurfer writes after the parcels."""
    return bool(_WHOLE_BRAIN.fullmatch(column))


def parcel_columns(columns: Sequence[str]) -> list[str]:
    """The columns in which 0.0 stands for a parcel that a scan lacks."""
    if any(column.casefold() == "measure:volume" for column in columns):
        return [column for column in columns if not _MAY_BE_EMPTY.search(column)]
    if is_id_heading(columns[0]) and columns[0][:3].lower() in ("lh.", "rh."):
        return [column for column in columns if column[:3].lower() in ("lh_", "rh_")]
    return [column for column in columns if _PARCEL.fullmatch(column)]


def scan_name(label: str) -> str:
    """The fsid of a longitudinal run, which FreeSurfer calls <fsid>.long.<base>, without any folder."""
    return label.rstrip("/").rpartition("/")[2].partition(".long.")[0]
