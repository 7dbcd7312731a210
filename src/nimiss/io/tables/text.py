"""Tables saved as text, separated by commas, semicolons, tabs or spaces."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from nimiss.errors import InputError, counted
from nimiss.io.tables.header import HEADER_WITHIN, column_names, find_header, headed_sheet
from nimiss.io.tables.numbers import MISSING, decimal_mark, is_missing, parse_numbers
from nimiss.io.tables.sheet import MAX_BYTES, Sheet, check_size

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits is right: by its looks, a table is no language
_SAMPLE = 12_000  # characters from which the dialect is told
_SAMPLE_COLUMNS = 200  # of the first rows, from which the decimal mark is told
_WIDE = 500  # columns
_PADDING = re.compile(r" *([,;\t\n]) *| +")
# AFNI's and qdec's tables align their columns with any mix of tabs and spaces; AFNI's may be lines of a shell command.
_ALIGNED = re.compile(
    r"[ \t]\\[ \t]*$"
    r"|^(?= *fsid\s|.*[ \t]InputFile[ \t]*$)(?!.*[,;])(?:[^\t\n]*$|.*\S[ \t]{2,}\S)",
    re.MULTILINE,
)
_BEFORE_HEADER = ("#", "-dataTable")


def text_sheet(path: Path, named: Sequence[str], is_text: Callable[[str], bool]) -> Sheet:
    text = read_text(path)
    check_size(path, rows=text.count("\n"))
    delimiter = " " if _ALIGNED.search(text, 0, _SAMPLE) else _delimiter(text)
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
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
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
    has_comments = delimiter == " " or header[0].strip() == "fsid"  # a person whom the user has commented out
    if delimiter == " " and header[0] in _BEFORE_HEADER and len(header) > 1:
        header = header[1:]
    if has_comments:
        lines = ["" if line.startswith("#") else line for line in lines]
        below = [row for row in below if not row[0].startswith("#")]
    if below and all(len(row) == len(header) + 1 for row in below) and any(row[-1].strip() for row in below):
        header = _with_row_names(name, header, below)
    check_size(name, rows=len(lines), columns=len(header))
    body, numbers = _body(name, lines, start, delimiter, header)
    decimal = decimal_mark(cell.strip() for row in below for cell in row[:_SAMPLE_COLUMNS])
    if decimal is None and delimiter == ";" and any("," in cell for row in below for cell in row):
        decimal = ","
    names = column_names([header[0].removeprefix("# "), *header[1:]], named)
    texts = [position for position, column in enumerate(names) if is_text(column)]
    mark = "," if decimal == "," != delimiter else "."
    read = partial(_read, delimiter=delimiter, mark=mark, missing=[""] if len(texts) == len(names) else MISSING)
    types = dict.fromkeys(texts, "str")
    cells = None
    if len(names) > _WIDE and body:
        cells = _wide_cells(body, delimiter, len(names), _last_word(below[:1], texts, mark) + 1, types, read)
    if cells is None:
        cells = read("\n".join(body), len(names), types)
    return headed_sheet(name, cells, names, numbers, named, decimal)


def _read(
    text: str, width: int, types: dict[int, str], *, delimiter: str, mark: str, missing: Sequence[str]
) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        names=range(width),
        usecols=range(width),
        index_col=False,
        dtype=types,
        decimal=mark,
        na_values=missing,
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=len(types) == width,  # in pieces, unless a column's type has to be told from all of it
    )


def _last_word(rows: list[list[str]], texts: list[int], mark: str) -> int:
    """The last column that is wanted as text, or that holds some in these rows."""
    for row in rows:
        cells = [cell.strip() for cell in row]
        words = np.flatnonzero(np.isnan(parse_numbers(cells, mark))).tolist()
        texts = texts + [at for at in words if not is_missing(cells[at])]
    return max(texts, default=0)


def _wide_cells(
    body: list[str], delimiter: str, width: int, first: int, types: dict[int, str], read: Callable[..., pd.DataFrame]
) -> pd.DataFrame | None:
    """pandas pays for each column, so those from `first` on are read as one. None if they are not all numbers."""
    if first > width / 2:
        return None
    tails = [line.split(delimiter, first)[first] for line in body]
    try:
        column = read("\n".join([*tails, ""]).replace(delimiter, "\n"), 1, {0: "float"})[0]
        numbers = pd.DataFrame(column.to_numpy().reshape(len(body), width - first), columns=range(first, width))
    except ValueError:
        return None
    heads = (line[: len(line) - len(tail)] for line, tail in zip(body, tails, strict=True))
    return read("\n".join(heads), first, types).join(numbers)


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
    needed = max((position + 1 for position, cell in enumerate(header) if cell.strip()), default=0)
    filler = f"{delimiter} \t\x1a" + ('"' if width > 1 else "")  # in a single column, "" is a missing value
    body, numbers = [], []
    remaining = enumerate(lines[start:], start + 1)
    for number, line in remaining:
        if not line.strip(filler):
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
