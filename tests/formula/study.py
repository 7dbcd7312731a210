"""A seeded study, and what R makes of it (make_r_answers.R)."""

import json
from pathlib import Path

import pandas as pd

from nimiss.formula.model import build_model
from nimiss.formula.parse import parse_formula

HERE = Path(__file__).parent
STUDY = pd.read_csv(HERE / "study.csv", dtype={"id": str, "visit": float, "brain size": float})
STUDY = STUDY.astype(dict.fromkeys(("id", "family", "cond", "group", "site"), "category"))


def r_answers(kind):
    return {answer[kind]: answer for answer in json.loads((HERE / "r_answers.json").read_text()) if kind in answer}


def model_of(text, table=STUDY, **reference):
    return build_model(parse_formula(text), table, "id", reference)
