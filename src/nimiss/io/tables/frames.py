"""A table that is already in memory."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nimiss.errors import InputError
from nimiss.io.tables.header import column_names, headed_sheet
from nimiss.io.tables.sheet import Sheet, check_size

_NAME = "The table"


def frame_sheet(frame: pd.DataFrame, named: Sequence[str]) -> Sheet:
    check_size(_NAME, rows=len(frame), columns=frame.shape[1])
    if frame.columns.nlevels > 1:
        raise InputError("The table has several levels of column names. Flatten them to one.")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = pd.concat([frame.index.to_frame(index=False)[levels], frame.reset_index(drop=True)], axis=1)
    elif frame.index.names == [None] and frame.index.inferred_type == "string":
        frame = pd.concat([pd.DataFrame({"": frame.index}), frame.reset_index(drop=True)], axis=1)
    return headed_sheet(
        _NAME, frame.infer_objects(), column_names(frame.columns, named), np.arange(len(frame)) + 1, named
    )
