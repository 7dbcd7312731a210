"""Cells as numbers or as levels."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from nimiss.data.labels import label_text, level_key, level_order, tidy_text
from nimiss.errors import InputError
from nimiss.io.tables.numbers import decimal_mark, is_missing, parse_numbers
from nimiss.io.tables.sheet import Sheet


def typed_table(
    sheet: Sheet,
    *,
    named: Collection[str],
    labels: Collection[str],
    paths: Collection[str],
    codes: Mapping[str, Sequence[str]],
) -> pd.DataFrame:
    """Each column as floats or as a Categorical. `codes` are a column's own words for a missing value.

    Only a `named` column is refused for what it holds, so that one that is never used stops nothing.
    """
    cells = sheet.cells
    plain = np.array([kind.kind in "iuf" for kind in cells.dtypes]) & ~cells.columns.isin([*labels, *paths])
    numeric = cells.columns[plain]
    values = cells.loc[:, plain].to_numpy(dtype=float, na_value=np.nan, copy=True)
    for position in np.flatnonzero(numeric.isin(list(codes))):
        values[np.isin(values[:, position], _code_numbers(codes[numeric[position]])), position] = np.nan
    others = {}
    for name in cells.columns[~plain]:
        column = _Column(sheet, name, codes.get(name, ()))
        if name in paths:
            others[name] = column.paths()
        elif name in labels or isinstance(cells[name].dtype, pd.CategoricalDtype):
            others[name] = column.levels()
        else:
            numbers = column.numbers(strict=name in named)
            others[name] = column.levels() if numbers is None else numbers
    table = pd.concat([pd.DataFrame(values, columns=numeric, copy=False), pd.DataFrame(others)], axis=1)[cells.columns]
    infinite = [*numeric[np.isinf(values).any(axis=0)], *(name for name in others if _has_infinity(others[name]))]
    for name in infinite:
        if name in named:
            place = sheet.cell(int(np.isinf(table[name]).argmax()), name)
            raise InputError(f'{place} is infinite. Correct it, or add --na-values "{name}=Inf,-Inf".')
    return table


def _has_infinity(column: np.ndarray | pd.Categorical) -> bool:
    return isinstance(column, np.ndarray) and bool(np.isinf(column).any())


def _code_numbers(codes: Sequence[str]) -> np.ndarray:
    return parse_numbers(codes, ".")


class _Column:
    """One column as its distinct texts, so that each is interpreted once."""

    def __init__(self, sheet: Sheet, name: str, codes: Sequence[str]) -> None:
        self.sheet, self.name, self.codes = sheet, name, codes
        cells = sheet.cells[name]
        self.in_own_order = isinstance(cells.dtype, pd.CategoricalDtype)
        try:
            self.rows, distinct = pd.factorize(cells, sort=self.in_own_order)
        except TypeError:  # lists or arrays in a DataFrame's cells
            self.rows, distinct = pd.factorize(cells.map(str, na_action="ignore"))
        self.cells = distinct.tolist()
        self.texts = [tidy_text(cell) if isinstance(cell, str) else label_text(cell) for cell in self.cells]
        self.counts = np.bincount(self.rows[self.rows >= 0], minlength=len(self.texts))
        own = {level_key(code) for code in codes}
        self.missing = np.array([is_missing(text) or bool(own and level_key(text) in own) for text in self.texts], bool)

    def numbers(self, strict: bool) -> np.ndarray | None:
        """The column as numbers, or None if it is text."""
        typed = [text for text, cell in zip(self.texts, self.cells, strict=True) if isinstance(cell, str)]
        mark = decimal_mark(typed)
        values = parse_numbers(self.texts, mark or self.sheet.decimal or ".")
        stored = np.array([type(cell) in (int, float) for cell in self.cells], dtype=bool)
        values[stored] = [cell for cell, is_number in zip(self.cells, stored, strict=True) if is_number]
        stray = np.isnan(values) & ~self.missing
        if stray.any():
            numeric = ~stray & ~self.missing
            is_outnumbered = self.counts[stray].sum() <= self.counts[numeric].sum() or stray.sum() < numeric.sum() / 2
            if strict and is_outnumbered:
                place, text = self._first(stray)
                raise InputError(
                    f"{place} holds '{text[:40]}' among numbers. Correct it; or add --na-values "
                    f'"{self.name}={text[:40]}" if it means "missing"; or --factors "{self.name}" for categories.'
                )
            return None
        # Under a decimal point that the table shows elsewhere, 1,500 is safely a spreadsheet's thousands.
        if mark is None and self.sheet.decimal != ".":
            grouping = "." if self.sheet.decimal == "," else ","
            unsure = np.array([grouping in text for text in self.texts], dtype=bool) & ~stored & ~self.missing
            if unsure.any() and strict:
                place, text = self._first(unsure)
                raise InputError(
                    f"{place} holds '{text}', whose '{grouping}' may mark decimals or thousands. Save the table with "
                    "one decimal mark and no thousands separator."
                )
            if unsure.any():
                return None
        values[self.missing | np.isin(values, _code_numbers(self.codes))] = np.nan
        return np.append(values, np.nan)[self.rows]

    def levels(self) -> pd.Categorical:
        """Spellings that differ only by case or padding are one level, under the most frequent of them."""
        texts = [label_text(text) for text in self.texts]
        if self.sheet.decimal == ",":
            texts = [text.replace(",", ".") if text.replace(",", "", 1).isdigit() else text for text in texts]
        totals: dict[str, int] = {}
        for text, count in zip(texts, self.counts.tolist(), strict=True):
            totals[text] = totals.get(text, 0) + count
        keys = {text: level_key(text) for text in totals}
        spelling = {keys[text]: text for text in sorted(totals, key=lambda text: (totals[text], text))}
        return self._categorical([spelling[keys[text]] for text in texts])

    def paths(self) -> pd.Categorical:
        """File names keep their case, and lose the quotes that shield AFNI's selectors from the shell."""
        return self._categorical([_unquoted(text) for text in self.texts])

    def _categorical(self, texts: list[str]) -> pd.Categorical:
        levels = dict.fromkeys(text for text, missing in zip(texts, self.missing, strict=True) if not missing)
        ordered = pd.Index(list(levels) if self.in_own_order else level_order(levels), dtype="str")
        positions = np.where(self.missing, -1, ordered.get_indexer(texts))
        return pd.Categorical.from_codes(np.append(positions, -1)[self.rows], ordered)

    def _first(self, chosen: np.ndarray) -> tuple[str, str]:
        position = int(np.append(chosen, False)[self.rows].argmax())
        return self.sheet.cell(position, self.name), self.texts[self.rows[position]]


def _unquoted(path: str) -> str:
    if path.startswith("'") and path.endswith("'"):
        return path[1:-1]
    for quote in "'\"":
        if path.endswith(f"]{quote}"):
            return path[:-1].replace(f"{quote}[", "[")
    return path
