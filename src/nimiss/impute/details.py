"""What the report of `nimiss impute` gets."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FilledColumn:
    name: str
    levels: tuple[str, ...]  # empty for a number
    observed: np.ndarray  # numbers, or positions in `levels`
    imputed: np.ndarray


@dataclass(frozen=True)
class TableDetails:
    method: str
    components: int | None  # of pca
    columns: list[FilledColumn]  # those that had gaps
    predictors: int  # how many columns the imputer saw


@dataclass(frozen=True)
class ConnectomeDetails:
    method: str
    tasks: tuple[str, ...]
    present: np.ndarray  # people × tasks
    samples: list[FilledColumn]  # for each task with gaps, an even sample of its edge values
