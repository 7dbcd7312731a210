"""A covariate as a value for each person and visit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nimiss.data.labels import label_text
from nimiss.data.visits import Visits


@dataclass(frozen=True)
class Covariate:
    name: str
    values: np.ndarray  # people × visits: the latest known by then; for a factor, a position in `levels`
    levels: tuple[str, ...] | None

    @classmethod
    def of(cls, column: pd.Series, visits: Visits) -> "Covariate":
        """What never changes within a person holds at all their visits, also at those before it was recorded."""
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        if is_factor:
            column = column.cat.remove_unused_categories()
        numbers = column.cat.codes.where(column.notna()) if is_factor else column
        rows = pd.Series(numbers.to_numpy(dtype=float))
        people, planned = range(len(visits.people)), range(len(visits.planned))
        by_person = rows.groupby(visits.person)
        if (by_person.nunique() <= 1).all():
            values = np.repeat(by_person.first().reindex(people).to_numpy()[:, None], len(planned), axis=1)
        else:
            cells = rows.groupby([visits.person, visits.visit]).agg("min" if is_factor else "mean")
            values = cells.unstack().reindex(index=people, columns=planned).ffill(axis=1).to_numpy()
        return cls(str(column.name), values, tuple(column.cat.categories) if is_factor else None)

    @property
    def baseline(self) -> np.ndarray:
        return self.values[:, 0]

    def columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Some of its values as columns of a design, coded and named as in R."""
        if self.levels is None:
            return {self.name: values}
        codes = np.unique(values).astype(int)[1:]
        return {self.name + self.levels[code]: (values == code).astype(float) for code in codes}

    def groups(self) -> dict[str, np.ndarray]:
        """The people at each level at baseline. Numbers make groups only if there are two."""
        distinct = np.unique(self.baseline[~np.isnan(self.baseline)])
        if self.levels is not None:
            return {self.levels[int(code)]: self.baseline == code for code in distinct}
        return {label_text(value): self.baseline == value for value in distinct} if len(distinct) == 2 else {}
