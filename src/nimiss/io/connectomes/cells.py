"""The cells of a large grid of numbers in text.

A study has thousands of such files, gigabytes in all. This kernel reads them on every core, and tells words from
numbers as it goes, so that headers, labels and stray cells need no second reading.
"""

from dataclasses import dataclass

import numpy as np

from nimiss.compiled import kernel, routine

NUMBER, BLANK, TEXT = 0, 1, 2  # words for "missing" or "infinite" are numbers
_WORDS = dict.fromkeys((b".", b"na", b"n/a", b"nan", b"#n/a", b"<na>", b"none", b"null"), np.nan)
_WORDS |= dict.fromkeys((b"inf", b"infinity"), np.inf)
_WORD_CODES = np.array([int.from_bytes(word) for word in _WORDS], np.int64)
_WORD_VALUES = np.array(list(_WORDS.values()))
_TENS = 10.0 ** np.arange(309)
_NEWLINE, _SPACE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _LETTER_E = b'\n "+,-.0e'
_LOWER_CASE = 32


@dataclass(frozen=True)
class Cells:
    values: np.ndarray  # every cell, row after row
    kinds: np.ndarray
    starts: np.ndarray  # rows + 1: where each row's cells begin
    offsets: np.ndarray  # rows + 1: where each row's bytes begin


def read_cells(data: bytes, delimiter: str) -> Cells:
    """`data` ends in a newline. A space as the delimiter means any run of white space."""
    eights = np.ndarray(max(0, len(data) - 7), "<i8", data, strides=1)  # the eight bytes from each position on
    return Cells(*_parse(np.frombuffer(data, np.uint8), eights, ord(delimiter), _WORD_CODES, _WORD_VALUES, _TENS))


@kernel
def _parse(
    data: np.ndarray, eights: np.ndarray, delimiter: int, words: np.ndarray, meanings: np.ndarray, tens: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    most, lines = 0, 0
    for at in range(len(data)):
        most += (data[at] == delimiter) | (data[at] < _SPACE)
        lines += data[at] == _NEWLINE
    values, kinds = np.empty(most, np.float32), np.empty(most, np.uint8)
    starts, offsets = np.zeros(lines + 1, np.int64), np.zeros(lines + 1, np.int64)
    spaced = delimiter == _SPACE
    mark = _POINT if delimiter == _COMMA else _COMMA  # a second decimal mark
    at, cell = 0, 0
    for row in range(lines):
        while True:
            while data[at] <= _SPACE and data[at] != _NEWLINE and (spaced or data[at] != delimiter):
                at += 1
            if spaced and data[at] == _NEWLINE:
                break
            quoted = data[at] == _QUOTE
            first = at = at + quoted
            sign = -1.0 if data[at] == _MINUS else 1.0
            at += data[at] == _MINUS or data[at] == _PLUS
            unsigned = at
            value, at = _number(data, eights, at, _COMMA if quoted else mark, tens)
            kind = NUMBER if at > unsigned else BLANK if at == first else TEXT
            word, letters, numeric = 0, 0, at > unsigned
            while data[at] != _NEWLINE and (quoted or not (data[at] == delimiter or (spaced and data[at] < _SPACE))):
                if data[at] == _QUOTE:
                    quoted = False
                elif data[at] > _SPACE:
                    word, letters, kind = word * 256 + (data[at] | _LOWER_CASE), letters + 1, TEXT
                at += 1
            if 0 < letters <= 8 and not numeric:
                for known in range(len(words)):
                    if words[known] == word:
                        value, kind = meanings[known], NUMBER
            values[cell], kinds[cell] = sign * value if kind == NUMBER else np.nan, kind
            cell += 1
            if data[at] == _NEWLINE:
                break
            at += 1
        at += 1
        starts[row + 1], offsets[row + 1] = cell, at
    return values[:cell], kinds[:cell], starts, offsets


@routine
def _number(data: np.ndarray, eights: np.ndarray, start: int, mark: int, tens: np.ndarray) -> tuple[float, int]:
    """The unsigned number at `start` and where it ends, which is `start` if there is none."""
    end, digits, power, point = start, 0, 0, False
    while True:
        digit = data[end] - _ZERO
        if 0 <= digit <= 9:
            if digits < 10**17:
                digits, power = digits * 10 + digit, power - point
            elif not point:
                power += 1
            end += 1
        elif not point and (data[end] == _POINT or data[end] == mark):
            end, point = end + 1, True
            while digits < 10**10 and end < len(eights):
                eight = _eight_digits(eights[end])
                if eight < 0:
                    break
                end, digits, power = end + 8, digits * 10**8 + eight, power - 8
        else:
            break
    if end - start == point:
        return np.nan, start
    if data[end] | _LOWER_CASE == _LETTER_E:
        negative = data[end + 1] == _MINUS
        after, exponent = end + 1 + (negative or data[end + 1] == _PLUS), 0
        while 0 <= data[after] - _ZERO <= 9:
            exponent = min(exponent * 10 + data[after] - _ZERO, 1000)
            end = after = after + 1
        power += -exponent if negative else exponent
    scale = tens[min(abs(power), len(tens) - 1)]
    return digits / scale if power < 0 else digits * scale, end


@routine
def _eight_digits(text: int) -> int:
    """Eight bytes as a number, by sums of pairs of digits, of fours and of eights; -1 unless all are digits."""
    digits = text & 0x0F0F0F0F0F0F0F0F
    if text ^ digits != 0x3030303030303030 or (digits + 0x0606060606060606) & 0x1010101010101010:
        return -1
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFFFFFF
