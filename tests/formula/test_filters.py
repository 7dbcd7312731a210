import numpy as np
import pandas as pd
import pytest

from nimiss.errors import InputError
from nimiss.formula.filters import filter_columns, row_filter

TABLE = pd.DataFrame(
    {
        "age": [8, 12, np.nan, 20],
        "mean.fd": [0.1, 0.2, 0.3, np.nan],
        "site": pd.Categorical(["A", "B", "B", None]),
        "first site": pd.Categorical(["B", "B", "C", "C"]),
        "id": pd.Categorical(["007", "7", "sub-08", "x"]),
        "visit": pd.Categorical(["1", "2", "10", "10"], ["1", "2", "10"]),
        "passed": pd.Categorical(["TRUE", "FALSE", "TRUE", None]),
        "date": pd.Categorical(["2019-12-31", "2020-01-01", "2021-05-06", None]),
    }
)


@pytest.mark.parametrize(
    ("texts", "rows"),
    [
        (["age > 10", "10 < age", "!(age <= 10)", "not age <= 10", "~(age <= 10)", "age >-1 & age/2 > 5"], [1, 3]),
        (["age < 18 & site != 'A'", 'age < 18 and site == "b"', "(age < 18) && (site = 'B')", "8 < age <= 12"], [1]),
        (
            ["age > 15 | mean.fd > .25", "age > 15 or mean.fd > 25e-2", "visit > 2", "visit == 10.0", "visit=='10'"],
            [2, 3],
        ),
        (
            ["visit %in% c(1, 2)", "visit in [1, 2, 3]", "visit in ('1', '2')", "visit %in% 1:2", "age.isin([8, 12])"],
            [0, 1],
        ),
        (["site not in ['B']", "!site %in% 'B'", "!(site in ('B',))"], [0, 3]),
        (["is.na(age)", "age.isna()", "pd.isna(age)", "!notna(age)", "id == '08'", "id == 'sub-08'"], [2]),
        (["id == 007", "id == '007'", "site != 'B'", "date < '2020-01-01'", "age ** 2 == 64", "age == '8'"], [0]),
        (["id == 7", "site == `first site`", "!passed", "passed == False", "abs(age - mean(age)) < 2"], [1]),
        (["passed", "passed == TRUE", "passed == 'true'"], [0, 2]),
        (["visit == 3", "FALSE"], []),
    ],
)
def test_r_and_python_spellings_pick_the_same_rows(texts, rows):
    for text in texts:
        assert np.flatnonzero(row_filter(text, TABLE)).tolist() == rows, text


def test_a_filter_lists_its_columns():
    assert filter_columns("age.isna() | `first site` in ['age2'] & log(mean.fd) > age") == (
        "age",
        "first site",
        "mean.fd",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it ends"),
        ("age", "a condition is needed"),
        ("agee > 1", "Did you mean 'age'"),
        ("site == B", "goes in quotes"),
        ("site == 'Z'", "no level 'Z'"),
        ("site == 'B", "never closed"),
        ("site > 'A'", "not labels"),
        ("age == NA", r"is\.na"),
        ("mean.fd > 0,15", "found ,"),
        ("age == c(8, 12)", "not a list"),
        ("age in 1:1e9", "less than 10,000"),
        ("open('x', 'w')", "'open' is not a function"),
        ("age.__class__", "no column"),
    ],
)
def test_a_bad_filter_is_told_why(text, message):
    with pytest.raises(InputError, match=message):
        row_filter(text, TABLE)
