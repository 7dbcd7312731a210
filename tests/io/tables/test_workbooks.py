import openpyxl
import pytest

from nimiss import InputError
from tests.io.tables.reading import as_lists, load

ROWS = [
    ["Our study"],
    [],
    ["id", " Age ", "site"],
    [1001, 10.5, "north"],
    [],
    ["007", "11", " North"],
    [3, None, "north"],
]


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_the_sheet_with_the_named_columns_is_read(tmp_path):
    table = load(workbook(tmp_path, about=[["age", "in years"]], data=ROWS), ["age", "site"])
    assert as_lists(table) == {"id": ["1001", "007", "3"], "age": [10.5, 11, None], "site": ["north"] * 3}


def test_a_stray_word_is_named_by_its_row_in_the_sheet(tmp_path):
    with pytest.raises(InputError, match="row 8, column 'age' holds 'late'"):
        load(workbook(tmp_path, data=[*ROWS, [4, "late", "south"]]), ["age"])


def test_numbers_held_as_text_take_the_decimal_mark_of_the_sheet(tmp_path):
    rows = [["id", "age", "volume"], ["a", "10,5", "2.277"], ["b", "11,25", "2.301"]]
    with pytest.raises(InputError, match=r"row 2, column 'volume'.*decimals or thousands"):
        load(workbook(tmp_path, data=rows), ["age", "volume"])
    assert load(workbook(tmp_path, data=[*rows, ["c", "9,5", "2.400,5"]]), ["volume"])["volume"][0] == 2277


def test_two_sheets_that_both_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"several sheets \(wave1, wave2\)"):
        load(workbook(tmp_path, wave1=ROWS, wave2=ROWS), ["age"])


def test_a_value_in_the_far_corner_is_refused_before_the_sheet_is_built(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", 1
    book.save(tmp_path / "corner.xlsx")
    with pytest.raises(InputError, match="cells that a table may have"):
        load(tmp_path / "corner.xlsx")


def test_an_empty_or_damaged_workbook(tmp_path):
    path = workbook(tmp_path)
    with pytest.raises(InputError, match="is empty"):
        load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        load(path)
