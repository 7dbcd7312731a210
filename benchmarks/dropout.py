"""The dropout simulation, and formulas on a large table."""

import numpy as np
import pandas as pd

import nimiss
from benchmarks.timing import Row, median_time
from nimiss.formula.model import build_model
from nimiss.formula.parse import parse_formula


def figure_2():
    seconds, _ = median_time(
        lambda: nimiss.simulate_dropout(mechanism="mar,mnar", strength="0:1.25", replications=5000)
    )
    return Row("dropout", "Figure 2 of Matta et al.: 5,000 studies of each of two mechanisms", "", seconds, None)


def large_design():
    rng, rows = np.random.default_rng(0), 120_000
    person = np.arange(rows) // 3
    table = pd.DataFrame({"id": person, "family": person // 2, "site": person % 21, "sex": person % 2}).astype(str)
    table = table.astype("category").assign(age=rng.uniform(9, 18, rows))
    formula = parse_formula("~ ns(age, 4) * sex + site + (1 + age | id) + (1 | family)")
    seconds, _ = median_time(lambda: build_model(formula, table, "id", {}).hypotheses())
    return Row("design", "a design of 30 columns for 40,000 people", "", seconds, None)


CASES = {"dropout": figure_2, "design": large_design}
