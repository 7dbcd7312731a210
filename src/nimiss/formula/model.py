"""A formula applied to a table: its design, and the hypotheses that can be asked of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from nimiss.data.design import Design, RandomTerm
from nimiss.errors import InputError, listing, suggestion
from nimiss.formula.coding import Coding
from nimiss.formula.contrasts import contrast_weights, name_key
from nimiss.formula.evaluate import Evaluator, blaming, column
from nimiss.formula.glt import glt_rows
from nimiss.formula.marginal import Margins
from nimiss.formula.parse import Formula
from nimiss.formula.rank import require_full_rank
from nimiss.formula.slopes import lacks_slope, with_slope
from nimiss.formula.syntax import Name, check_length
from nimiss.formula.values import Misuse, as_factor, as_numbers


def _present(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    present = np.ones(len(table), dtype=bool)
    for name in names:
        present &= ~pd.isna(column(table, name))
    return present


def usable_rows(formula: Formula, table: pd.DataFrame) -> np.ndarray:
    """The rows that lack no covariate and no group."""
    return _present(table, formula.columns)


def outcome_values(formula: Formula, table: pd.DataFrame) -> np.ndarray:
    """The left side, NaN where one of its columns is missing."""
    if formula.left is None:
        raise InputError("The formula has no outcome. Put a column before the ~, or give --outcomes.")
    with blaming(formula.left):
        values = np.array(np.broadcast_to(as_numbers(Evaluator()(formula.left, table)), len(table)))
        if (undefined := _present(table, formula.outcome_columns) & ~np.isfinite(values)).any():
            row = table.iloc[int(np.argmax(undefined))]
            where = " and ".join(f"{name} is {row[name]}" for name in formula.outcome_columns)
            raise Misuse(f"there is no finite value where {where}. Change the outcome, or use --exclude or --na-values")
    return values


class _Grouping:
    """Numbers the combinations of some columns' levels; those of a later table get the next numbers."""

    def __init__(self, names: Sequence[str], table: pd.DataFrame) -> None:
        self._names = names
        self.levels = self._labels(table).unique().sort_values()

    def _labels(self, table: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([as_factor(column(table, name)) for name in self._names])

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        labels = self._labels(table)
        codes = self.levels.get_indexer(labels).astype(np.int64)
        if (new := codes < 0).any():
            codes[new] = len(self.levels) + labels[new].factorize()[0]
        return codes


class Model:
    def __init__(self, formula: Formula, table: pd.DataFrame, subject: str, reference: Mapping[str, str]) -> None:
        self.formula = formula
        self._subject = subject
        self.table = table[list(dict.fromkeys([*formula.columns, subject]))]  # without the outcomes, which are many
        self._fixed = Coding(formula.fixed, table, reference)
        self._random = [
            (bar.group, Coding(bar.terms, table, reference), _Grouping(bar.group_columns, table))
            for bar in formula.random
        ]
        self._people = _Grouping([subject], table)
        self.design = self.design_for(table)
        self._terms = [term for term in self._fixed.terms if term.variables]
        self.term_columns = {term.name: self._fixed.positions[term.name] for term in self._terms}
        self.term_variables = {
            term.name: tuple(dict.fromkeys(name for variable in term.variables for name in variable.columns))
            for term in self._terms
        }

    def design_for(self, table: pd.DataFrame) -> Design:
        """Other rows, with this model's coding, bases, centring and level codes."""
        random = tuple(
            RandomTerm(group, grouping.codes(table), coding.matrix(table), coding.names)
            for group, coding, grouping in self._random
        )
        return Design(self._fixed.matrix(table), self._fixed.names, random, self._people.codes(table))

    @cached_property
    def _margins(self) -> Margins:
        return Margins(self._fixed, self.table)

    def averages(self) -> dict[str, np.ndarray]:
        """Each coefficient under an interaction, with other factors averaged and numbers at their mean."""
        return {
            f"avg({name})": row
            for term in self._terms
            if self._margins.is_under_interaction(term)
            for name, row in zip(term.column_names(), self._margins.term_rows(term), strict=True)
        }

    def term_tests(self) -> dict[str, np.ndarray]:
        """Type III hypotheses: each term's coefficients, averaged where they lie under an interaction."""
        return {term.name: self._margins.term_rows(term) for term in self._terms}

    def _single_rows(self) -> dict[str, np.ndarray]:
        return dict(zip(self.design.names, np.eye(len(self.design.names)), strict=True)) | self.averages()

    def _aliases(self) -> dict[str, str]:
        """Other names of single rows: a term of one column, and the average of what needs no averaging."""
        names, averages = self.design.names, self.averages()
        plain = {name: name for name in names}
        plain |= {term: names[columns[0]] for term, columns in self.term_columns.items() if len(columns) == 1}
        averaged = {
            f"avg({alias})": f"avg({name})" if f"avg({name})" in averages else name for alias, name in plain.items()
        }
        return plain | averaged

    def contrast(self, expression: str) -> np.ndarray:
        check_length(expression, "contrast")
        rows = self._single_rows()
        with blaming(f'the contrast "{expression}"'):
            return contrast_weights(expression, {alias: rows[name] for alias, name in self._aliases().items()})

    def glt(self, code: str) -> np.ndarray:
        check_length(code, "gltCode")
        with blaming(f'the gltCode "{code}"'):
            return glt_rows(code, self._margins)

    def hypotheses(self, contrast: Sequence[str] = (), glt: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Coefficients, averages, contrasts and gltCodes, each as rows of weights."""
        found = {name: row[None] for name, row in self._single_rows().items()}
        taken = {name_key(name) for name in (*self._aliases(), *self.term_columns)}
        for option, texts, weights in (("--contrast", contrast, self.contrast), ("--glt", glt, self.glt)):
            for text in texts:
                name, _, body = (part.strip() for part in text.partition("="))
                if not name or not body:
                    example = "slope=age + age:groupB" if option == "--contrast" else "effect=cond : 1*pos -1*neg"
                    raise InputError(f'{option} takes a name, = and the weights, such as "{example}", not "{text}".')
                if name_key(name) in taken:
                    raise InputError(f"{option} {name}: a term or another contrast has that name. Choose a new one.")
                taken.add(name_key(name))
                found[name] = np.atleast_2d(weights(body))
        return found

    def resolve_test(self, name: str, hypotheses: Mapping[str, np.ndarray]) -> tuple[str, np.ndarray]:
        """The usual name and the rows of what --test names."""
        rows = self.term_tests() | dict(hypotheses)
        terms = {alias: term for term in self.term_columns for alias in (term, f"avg({term})")}
        spellings = terms | self._aliases() | {known: known for known in hypotheses}
        found = {name_key(alias): known for alias, known in spellings.items()}.get(name_key(name))
        if found is None:
            raise InputError(f"--test {name}: the model has no such term or contrast. {suggestion(name, rows)}")
        return found, rows[found]

    def missing_slopes(self) -> list[tuple[str, str]]:
        """Within-person factors with repeats and no random slope, each with a formula that has one."""
        return [
            (variable.name, with_slope(variable, self.formula, self._subject))
            for variable in self._fixed.variables.values()
            if lacks_slope(variable, self.formula, self.table, self._subject)
        ]


def build_model(formula: Formula, table: pd.DataFrame, subject: str, reference: Mapping[str, str]) -> Model:
    """`table` holds only usable rows."""
    if not len(table):
        raise InputError(f"No row has a value in each of the formula's columns: {listing(formula.columns)}.")
    for name in (*formula.columns, subject):
        if not _present(table, [name]).all():
            raise InputError(f"Some rows have no value in column '{name}'. Fill it in, or leave them out with --where.")
    _check_reference(formula, table, reference)
    model = Model(formula, table, subject, reference)
    names = model.design.names
    repeats = Counter(map(name_key, names))
    if clashing := [name for name in names if repeats[name_key(name)] > 1]:
        raise InputError(f"Two coefficients would have the name {clashing[0]}. Rename a column or a level.")
    require_full_rank(model.design.x, names)
    for term in model.design.random:
        if not term.codes.any():
            raise InputError(f"{term.group} has one level, and a random effect needs several. Remove its term.")
    return model


def _check_reference(formula: Formula, table: pd.DataFrame, reference: Mapping[str, str]) -> None:
    for name in reference:
        if isinstance(column(table, name), np.ndarray) and Name(name) in formula.fixed.variables.values():
            raise InputError(f"--reference {name}: the formula uses it as a number. Add --factors {name}.")
