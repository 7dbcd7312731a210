"""Tables saved as text, separated by commas, semicolons, tabs or spaces."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nimiss.errors import InputError, counted
from nimiss.io.tables.header import HEADER_WITHIN, column_names, find_header, headed_sheet
from nimiss.io.tables.numbers import MISSING, decimal_mark
from nimiss.io.tables.sheet import MAX_BYTES, Sheet, check_size

_SAMPLE = 12_000  # characters from which the dialect is told
_SAMPLE_COLUMNS = 200  # of the first rows, from which the decimal mark is told
_PADDING = re.compile(r" *([,;\t\n]) *| +")
_CONTINUED = re.compile(r"[ \t]\\[ \t]*$", re.MULTILINE)  # AFNI's tables are lines of a shell command


def text_sheet(path: Path, named: Sequence[str], is_text: Callable[[str], bool]) -> Sheet:
    text = read_text(path)
    check_size(path, rows=text.count("\n"))
    delimiter = " " if _CONTINUED.search(text, 0, _SAMPLE) else _delimiter(text)
    lines = text.split("\n")
    del text
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip().removesuffix("\\").rstrip() for line in lines]
    try:
        return _parse(str(path), lines, delimiter, named, is_text)
    except (csv.Error, pd.errors.ParserError):
        raise InputError(f'{path} has a quotation mark (") that is never closed. Close it or remove it.') from None


def read_text(path: Path) -> str:
    """A file's text, with every line ending as a newline."""
    from charset_normalizer import from_bytes

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1) if path.suffix.lower() == ".gz" else file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Check the file, or copy it again.") from None
    check_size(path, size=len(data))
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a table in plain text. Save it as CSV (UTF-8) or as .xlsx.")
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Check that it was saved whole.")
    return text


def _delimiter(text: str) -> str:
    from clevercsv import Sniffer

    sample = _PADDING.sub(lambda match: match[1] or " ", text[:_SAMPLE])
    lines = [line for line in sample.split("\n") if line.strip()]
    if len(text) > _SAMPLE and len(lines) > 3:
        lines.pop()  # cut short
    dialect = Sniffer().sniff("\n".join(lines[:HEADER_WITHIN]), delimiters=[",", ";", "\t", " "])
    return (dialect and dialect.delimiter) or ","


def _parse(name: str, lines: list[str], delimiter: str, named: Sequence[str], is_text: Callable[[str], bool]) -> Sheet:
    head, ends = _first_rows(lines, delimiter)
    if not head:
        raise InputError(f"{name} is empty. Check that it was saved whole.")
    position, _ = find_header(head, named)
    header, below, start = head[position], head[position + 1 :], ends[position]
    if below and all(len(row) == len(header) + 1 for row in below) and any(row[-1].strip() for row in below):
        header = _with_row_names(name, header, below)
    check_size(name, rows=len(lines), columns=len(header))
    body, numbers = _body(name, lines, start, delimiter, header)
    decimal = decimal_mark(cell.strip() for row in below for cell in row[:_SAMPLE_COLUMNS])
    if decimal is None and delimiter == ";" and any("," in cell for row in below for cell in row):
        decimal = ","
    names = column_names(header, named)
    texts = {position: "str" for position, column in enumerate(names) if is_text(column)}
    cells = pd.read_csv(
        io.BytesIO("\n".join(body).encode()),
        sep=delimiter,
        names=range(len(names)),
        usecols=range(len(names)),
        index_col=False,
        dtype=texts,
        decimal="," if decimal == "," != delimiter else ".",
        na_values=[""] if len(texts) == len(names) else MISSING,
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    return headed_sheet(name, cells, names, numbers, named, decimal)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _first_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows that are not blank, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        if any(cell.strip() for cell in row):
            rows.append(row)
            ends.append(reader.line_num)
        if len(rows) == HEADER_WITHIN:
            break
    return rows, ends


def _with_row_names(name: str, header: list[str], below: list[list[str]]) -> list[str]:
    """R's write.table gives the row names no heading."""
    if len({row[0] for row in below}) < len(below):
        raise InputError(f"The rows of {name} have one cell more than its header. Give every column a heading.")
    return ["", *header]


def _body(name: str, lines: list[str], start: int, delimiter: str, header: list[str]) -> tuple[list[str], np.ndarray]:
    """The rows under the header and their line numbers. A ragged row is refused: its values may have shifted."""
    width = len(header)
    needed = max(position for position, cell in enumerate(header) if cell.strip()) + 1
    body, numbers = [], []
    remaining = enumerate(lines[start:], start + 1)
    for number, line in remaining:
        if not line.strip(f"{delimiter} \t\x1a"):
            continue
        if '"' in line:
            line, found = _quoted_row(line, remaining, delimiter)
        else:
            found = len(line.split()) if delimiter == " " else line.count(delimiter) + 1
        if found < needed or (found > width and any(map(str.strip, next(_rows([line], delimiter))[width:]))):
            raise InputError(
                f"{name}, row {number}, has {counted(found, 'cell')} but the header has {needed}. Give every row a "
                "cell for each column, with n/a for no value, and put quotes around text that holds the separator."
            )
        body.append(line + delimiter * (width - found))
        numbers.append(number)
    return body, np.array(numbers, dtype=int)


def _quoted_row(first: str, remaining: Iterator[tuple[int, str]], delimiter: str) -> tuple[str, int]:
    """A row's text and number of cells, where a quoted cell may run over further lines."""
    taken = [first]

    def lines() -> Iterator[str]:
        yield first
        for _, line in remaining:
            taken.append(line)
            yield line
        raise csv.Error

    found = len(next(_rows(lines(), delimiter)))
    return "\n".join(taken), found
