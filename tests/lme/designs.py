"""Seeded studies with known structure, as tables for R and as Designs for the solver."""

import numpy as np
import pandas as pd

from nimiss.data.design import Design, RandomTerm


def study(seed, people=60, visits=4, keep=0.8, days=False, sites=6):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), visits)
    wave = np.tile(np.arange(visits), people)
    family = np.sort(rng.integers(0, int(people * 0.6), people))
    age = 10 + rng.normal(0, 1, people)[person] + wave * 1.5 + rng.normal(0, 0.3, len(wave))
    table = pd.DataFrame(
        {
            "id": person,
            "family": family[person],
            "site": rng.integers(0, sites, len(wave)),
            "wave": wave.astype(float),
            "age": age * 365.25 if days else age - 12,
            "group": (person % 2).astype(float),
            "load": rng.normal(size=len(wave)),
        }
    )
    return table[(wave == 0) | (rng.random(len(wave)) < keep)].reset_index(drop=True)


def design_of(table, random):
    """`~ age * group` with `random`, a list of (group, columns), where "1" is the intercept."""
    table = table.assign(**{"1": 1.0})
    x = np.column_stack([table["1"], table.age, table.group, table.age * table.group])
    terms = tuple(
        RandomTerm(group, table[group].to_numpy(), table[names].to_numpy(), tuple(names)) for group, names in random
    )
    return Design(x, ("(Intercept)", "age", "group", "age:group"), terms, table.id.to_numpy())


def formula_of(random):
    bars = (f"({'' if '1' in names else '0 + '}{' + '.join(names)} | {group})" for group, names in random)
    return "~ age * group + " + " + ".join(bars)


def outcomes(design, count, seed, gaps=0.0, mean=0.0):
    """Each random effect's SD is 0, small or large, so that optima lie on the boundary and off it."""
    rng = np.random.default_rng(seed)
    standard = (design.x - design.x.mean(0)) / np.maximum(design.x.std(0), 1e-9)
    y = mean + 0.3 * standard @ rng.normal(size=(standard.shape[1], count)) + rng.normal(size=(len(standard), count))
    for term in design.random:
        spread = term.z.std(0)
        z = np.where(spread > 0, (term.z - term.z.mean(0) * (term.z.shape[1] > 1)) / np.maximum(spread, 1e-9), 1.0)
        effects = rng.normal(size=(term.codes.max() + 1, z.shape[1], count))
        effects *= rng.choice([0.0, 0.3, 1.0, 3.0], size=(z.shape[1], count))
        y += np.einsum("rq,rqm->rm", z, effects[term.codes])
    y[rng.random(y.shape) < gaps] = np.nan
    return y


INTERCEPT = [("id", ["1"])]
SLOPE = [("id", ["1", "age"])]
THREE = [("id", ["1", "age", "load"])]
UNCORRELATED = [("id", ["1"]), ("id", ["age"])]
NESTED = [("family", ["1"]), ("id", ["1"])]
NESTED_SLOPE = [("family", ["1"]), ("id", ["1", "age"])]
CROSSED = [("family", ["1"]), ("id", ["1"]), ("site", ["1"])]
CROSSED_SLOPE = [("id", ["1"]), ("site", ["1", "age"])]

# name: (random terms, REML, arguments of `study`, arguments of `outcomes`)
CASES = {
    "intercept": (INTERCEPT, True, {}, {}),
    "slope": (SLOPE, True, {}, {}),
    "slope-ml": (SLOPE, False, {}, {}),
    "slope-gaps": (SLOPE, True, {}, {"gaps": 0.2}),
    "slope-days": (SLOPE, True, {"days": True}, {}),
    "slope-1e6": (SLOPE, True, {}, {"mean": 1e6, "gaps": 0.05}),
    "slope-small": (SLOPE, True, {"people": 14, "visits": 3}, {}),
    "slope-sparse": (SLOPE, True, {"visits": 3, "keep": 0.4}, {}),
    "three": (THREE, True, {"visits": 6}, {"gaps": 0.1}),
    "three-ml": (THREE, False, {"visits": 5, "people": 30}, {}),
    "uncorrelated": (UNCORRELATED, True, {}, {"gaps": 0.1}),
    "nested": (NESTED, True, {}, {"gaps": 0.1}),
    "nested-slope": (NESTED_SLOPE, False, {}, {}),
    "crossed": (CROSSED, True, {}, {"gaps": 0.1}),
    "crossed-ml": (CROSSED, False, {}, {}),
    "crossed-slope": (CROSSED_SLOPE, True, {"sites": 10}, {}),
}


def case(name, count):
    random, reml, shape, values = CASES[name]
    seed = list(CASES).index(name)
    table = study(seed, **shape)
    design = design_of(table, random)
    return table, design, outcomes(design, count, seed, **values), reml
