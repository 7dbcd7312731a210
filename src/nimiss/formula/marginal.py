"""Weights on the coefficients that give an effect with other factors averaged, and other numbers at their mean."""

from collections.abc import Mapping
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from nimiss.errors import InputError
from nimiss.formula.coding import CodedTerm, Coding, Variable
from nimiss.formula.evaluate import column
from nimiss.formula.values import Misuse

MAX_GRID = 10_000
Weighted = list[tuple[float, float | str]]  # weights on values of one column


class Margins:
    """Levels count equally and numbers are averaged before they are transformed, as in emmeans."""

    def __init__(self, coding: Coding, table: pd.DataFrame) -> None:
        self._coding = coding
        names = dict.fromkeys(name for variable in coding.variables.values() for name in variable.columns)
        self.columns = {name: column(table, name) for name in names}
        self._means = {name: values.mean() for name, values in self.columns.items() if isinstance(values, np.ndarray)}
        self._typical = {name: self._typical_value(variable, table) for name, variable in coding.variables.items()}

    def _typical_value(self, variable: Variable, table: pd.DataFrame) -> np.ndarray:
        if variable.is_factor:
            return np.full((1, len(variable.labels)), 1 / len(variable.labels))
        if self._means.keys() >= set(variable.columns):
            try:
                return variable.expanded(pd.DataFrame([self._means]))
            except InputError:
                pass  # such as 1/x where x averages 0
        return variable.expanded(table).mean(axis=0, keepdims=True)

    def is_under_interaction(self, term: CodedTerm) -> bool:
        own = {variable.name for variable in term.variables}
        return bool(own) and any(own < {each.name for each in other.variables} for other in self._coding.terms)

    def term_rows(self, term: CodedTerm) -> np.ndarray:
        """One row for each of the term's coefficients."""
        size = len(self._coding.names)
        if not self.is_under_interaction(term):
            return np.eye(size)[self._coding.positions[term.name]]
        cells = np.array(term.cells())
        settings = {name: np.repeat(value, len(cells), axis=0) for name, value in self._typical.items()}
        varied = set()  # a slope, or a difference of levels, cancels every term that lacks its variable
        for variable, contrasted, labels in zip(term.variables, term.contrasted, cells.T, strict=True):
            unit = np.eye(len(variable.labels))
            settings[variable.name] = unit[labels] - contrasted * unit[0]
            if contrasted or not variable.is_factor:
                varied.add(variable.name)
        rows = self._coding.assemble(settings, len(cells))
        for other in self._coding.terms:
            if not varied <= {variable.name for variable in other.variables}:
                rows[:, self._coding.positions[other.name]] = 0
        return rows

    def slope(self, name: str) -> Weighted:
        """A central difference at the column's mean."""
        if name not in self._means or any(v.is_factor and name in v.columns for v in self._coding.variables.values()):
            raise Misuse(f"{name} is a factor, and needs weights on its levels, such as 1*A -1*B")
        step = 1e-4 * np.std(self.columns[name]) or 1e-4
        low, high = self._means[name] - step, self._means[name] + step
        return [(1 / (high - low), high), (-1 / (high - low), low)]

    def row_at(self, settings: Mapping[str, Weighted]) -> np.ndarray:
        """The weighted sum of predictions over every combination of the settings."""
        if prod(map(len, settings.values())) > MAX_GRID:
            raise Misuse(f"there are more than {MAX_GRID:,} combinations of levels")
        points = list(product(*settings.values()))
        grid = pd.DataFrame(
            [self._means | {name: at for name, (_, at) in zip(settings, point, strict=True)} for point in points]
        )
        for name, values in self.columns.items():
            if name in settings and isinstance(values, pd.Categorical):
                grid[name] = pd.Categorical(grid[name], values.categories)
        expanded = {}
        for name, variable in self._coding.variables.items():
            if settings.keys().isdisjoint(variable.columns):
                expanded[name] = np.repeat(self._typical[name], len(grid), axis=0)
            elif unset := [other for other in variable.columns if other not in grid]:
                raise Misuse(f"{name} also needs a level of {unset[0]}")
            else:
                expanded[name] = variable.expanded(grid)
        weights = np.array([prod(weight for weight, _ in point) for point in points])
        parts = weights[:, None] * self._coding.assemble(expanded, len(grid))
        row = parts.sum(axis=0)
        # What cancels must be exactly 0, or a coefficient that an outcome cannot estimate would spoil the test.
        return np.where(np.abs(row) > 1e-13 * np.abs(parts).sum(axis=0), row, 0.0)
