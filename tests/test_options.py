import inspect

import numpy as np
import pytest

import nimiss
from nimiss.cli.app import app
from nimiss.options.lme import LmeOptions


def test_the_command_line_and_python_give_the_same_options():
    line = (
        "lme t.csv --formula y~x --test poly(a,2),b --test c --bounds -1,2 --contrast d=a-b --na-values a=7,9 --seed 3"
    )
    given = {"test": ["poly(a,2)", "b", "c"], "bounds": (-1, 2), "contrast": {"d": "a-b"}, "na_values": {"a": [7, 9]}}
    assert app.parse_args(line.split())[1].kwargs["options"] == LmeOptions(formula="y~x", seed=np.int64(3), **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"se": "expectd"}, "--se has no 'expectd'. Did you mean 'expected'"),
        ({"alpha": 5}, "--alpha takes a number above 0 and below 1"),
        ({"permutations": 10**9}, "--permutations takes a whole number from 1 to 100,000"),
        ({"bounds": "0,high"}, "--bounds takes numbers"),
        ({"formla": "y ~ x"}, "no option 'formla'. Did you mean 'formula'"),
    ],
)
def test_a_bad_option_is_named(given, message):
    with pytest.raises(nimiss.InputError, match=message):
        nimiss.fit_lme("absent.csv", formula="y ~ x", **given)


def test_a_functions_signature_shows_its_options():
    assert inspect.signature(nimiss.fit_lme).parameters["cluster_p"].default == 0.005
