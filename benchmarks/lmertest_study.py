"""Agreement with lmerTest on more outcomes than the tests hold: python -m benchmarks.lmertest_study [OUTCOMES]."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from nimiss.lme.fit import fit
from tests.lme.designs import CASES, case
from tests.lme.make_lmertest_answers import answers

TOLERANCES = pd.Series({"estimate": 0.005, "se": 0.005, "df": 0.03})
PATIENT = ', optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5)'


def differences(name, count, which=slice(None), control=""):
    """Our deviance less lme4's, and the largest difference over the coefficients: in SEs, or as a share."""
    _, design, y, reml = case(name, count)
    theirs, fits = answers(name, count, which, control), fit(design, y[:, which], reml=reml, observed=False)
    estimate, se, df = fits.t_tests(np.eye(4))
    gaps = ((estimate - theirs[:, 2:6]) / se, se / theirs[:, 6:10] - 1, df / theirs[:, 10:14] - 1)
    worst = {name: np.abs(gap).max(axis=1) for name, gap in zip(TOLERANCES.index, gaps, strict=True)}
    return pd.DataFrame({"deviance": fits.deviance - theirs[:, 0], **worst})


def agree(found):
    return found["deviance"].abs() < 1e-4


def beyond(found):
    return agree(found) & (found[TOLERANCES.index] > TOLERANCES).any(axis=1)


def compare(count, name):
    """With lme4's defaults, and again with a patient optimiser where those lie beyond a tolerance."""
    found = differences(name, count)
    again = np.flatnonzero(beyond(found))
    return found, differences(name, count, again, PATIENT) if len(again) else found[:0]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        parts = pool.map(partial(compare, int(sys.argv[1]) if len(sys.argv) > 1 else 200), CASES)
        for label, found in zip(("defaults", "patient"), map(pd.concat, zip(*parts, strict=True)), strict=True):
            print(f"{label}: {len(found)} fits; deviance at most {found['deviance'].max():.0e} above lme4's;")
            print(f"  lower in {np.sum(found['deviance'] <= -1e-4)}; optima agree in {agree(found).sum()}, of which")
            print(f"  {beyond(found).sum()} lie beyond a tolerance. Largest differences:")
            print(found[agree(found)][TOLERANCES.index].max().to_string())
