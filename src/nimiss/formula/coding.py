"""Terms as the columns of a matrix, with R's treatment coding and names."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from nimiss.errors import InputError, listing
from nimiss.formula.evaluate import Evaluator, blaming
from nimiss.formula.syntax import Node, columns_of
from nimiss.formula.terms import Terms
from nimiss.formula.values import Basis, Misuse, Truth, Value, as_factor, as_numbers, with_first

INTERCEPT = "(Intercept)"
MAX_COLUMNS = 500


@dataclass(frozen=True)
class Variable:
    """One factor, number or basis of a formula, as learnt from the model's rows."""

    name: str
    node: Node
    is_factor: bool
    labels: tuple[str, ...]  # a factor's levels, or what follows the name in each column of numbers
    evaluate: Evaluator

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.node)

    def expanded(self, table: pd.DataFrame) -> np.ndarray:
        """rows × labels: a factor's indicators, or the numbers."""
        value = self.evaluate(self.node, table)
        with blaming(self.node):
            if not self.is_factor:
                matrix = value.matrix if isinstance(value, Basis) else as_numbers(value).reshape(-1, 1)
                _require_values(np.isfinite(matrix).all(axis=1), self, table)
                return np.broadcast_to(matrix, (len(table), len(self.labels)))
            factor = as_factor(value)
            _require_values(factor.codes >= 0, self, table)
            codes = pd.Index(self.labels).get_indexer(factor.categories)[factor.codes]
            if (codes < 0).any():
                raise Misuse(f"the level '{factor[codes < 0][0]}' is in none of the rows that the model is fitted to")
            return np.eye(len(self.labels))[codes]


def _require_values(present: np.ndarray, variable: Variable, table: pd.DataFrame) -> None:
    if not present.all():
        row = table.iloc[int(np.argmin(present))]
        where = " and ".join(f"{name} is {row[name]}" for name in variable.columns)
        raise Misuse(f"there is no finite value where {where}. Change the term, or leave such rows out with --where")


def learn_variable(name: str, node: Node, table: pd.DataFrame, reference: Mapping[str, str]) -> Variable:
    evaluate = Evaluator()
    value: Value = evaluate(node, table)
    if not isinstance(value, pd.Categorical | Truth):
        width = value.matrix.shape[1] if isinstance(value, Basis) else 1
        return Variable(name, node, False, ("",) if width == 1 else tuple(map(str, range(1, width + 1))), evaluate)
    with blaming(node):
        factor = as_factor(value).remove_unused_categories()
    source, *others = columns_of(node)
    if source in reference and not others and not isinstance(value, Truth):
        with blaming(f"--reference {source}={reference[source]}"):
            factor = with_first(factor, str(reference[source]))
    levels = tuple(factor.categories)
    if len(levels) < 2:
        raise InputError(
            f"{name} has only one level ({listing(levels)}) in the rows that can be used. Remove it from the formula."
        )
    return Variable(name, node, True, levels, evaluate)


@dataclass(frozen=True)
class CodedTerm:
    variables: tuple[Variable, ...]  # none for the intercept
    contrasted: tuple[bool, ...]  # whether each is a factor that loses its first level

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables) or INTERCEPT

    @property
    def ranges(self) -> list[range]:
        """The labels of each variable that get columns."""
        return [range(skip, len(each.labels)) for each, skip in zip(self.variables, self.contrasted, strict=True)]

    def cells(self) -> list[tuple[int, ...]]:
        """For each column, its label of each variable. The first variable runs fastest."""
        return [cell[::-1] for cell in product(*self.ranges[::-1])]

    def column_names(self) -> list[str]:
        return [
            ":".join(each.name + each.labels[label] for each, label in zip(self.variables, cell, strict=True))
            or INTERCEPT
            for cell in self.cells()
        ]

    def matrix(self, expanded: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        block = np.ones((rows, 1))
        for variable, skip in zip(self.variables, self.contrasted, strict=True):
            own = expanded[variable.name][:, int(skip) :]
            block = (own[:, :, None] * block[:, None, :]).reshape(rows, own.shape[1] * block.shape[1])
        return block


class Coding:
    """The columns that a sum of terms gives."""

    def __init__(self, terms: Terms, table: pd.DataFrame, reference: Mapping[str, str]) -> None:
        self.variables = {name: learn_variable(name, node, table, reference) for name, node in terms.variables.items()}
        self.terms = _coded(terms, self.variables)
        widths = {term.name: prod(map(len, term.ranges)) for term in self.terms}
        if sum(widths.values()) > MAX_COLUMNS:
            widest = max(widths, key=widths.__getitem__)
            raise InputError(
                f"The formula gives {sum(widths.values()):,} coefficients, {widths[widest]:,} of them for {widest}, "
                f"and the limit is {MAX_COLUMNS}. A factor with many levels belongs after a |, as a random effect."
            )
        self.names = tuple(name for term in self.terms for name in term.column_names())
        ends = np.cumsum(list(widths.values()))
        self.positions = {
            name: np.arange(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)
        }

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        return self.assemble({name: variable.expanded(table) for name, variable in self.variables.items()}, len(table))

    def assemble(self, expanded: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = np.hstack([term.matrix(expanded, rows) for term in self.terms])
        if not (usable := (np.abs(matrix) < 1e150).all(axis=0)).all():
            raise InputError(f"{self.names[int(np.argmin(usable))]} is too large to compute with. Rescale it.")
        return matrix


def _coded(terms: Terms, variables: dict[str, Variable]) -> list[CodedTerm]:
    """R's rule: a factor loses a level if an earlier term holds the rest of its term, or the rest is empty."""
    coded = [CodedTerm((), ())] if terms.intercept else []
    lacks_constant = not terms.intercept
    for position, term in enumerate(terms.terms):
        contrasted = []
        for name in term:
            rest = set(term) - {name}
            marginal = not rest or any(rest.issubset(earlier) for earlier in terms.terms[:position])
            contrasted.append(variables[name].is_factor and marginal and not lacks_constant)
            lacks_constant &= not variables[name].is_factor  # the first factor stands in for the intercept
        coded.append(CodedTerm(tuple(variables[name] for name in term), tuple(contrasted)))
    return coded
