"""The pattern-mixture model of Hedeker and Gibbons (1997): those who left have coefficients of their own.

The answer averages the two patterns by their shares. It assumes that those who left went on as they had begun.
"""

from dataclasses import replace

import numpy as np

from nimiss.lme.fit import fit
from nimiss.lme.fits import Fits
from nimiss.parallel import Arrays
from nimiss.sensitivity.plan import NEVER_SEEN, Plan, Question, Reference, dropped_out

_ALIASED = 1e-10


def pattern_mixture(plan: Plan, question: Question, mar: Reference) -> Arrays:
    (m, tests), p = mar.estimate.shape, plan.design.x.shape[1]
    left = dropped_out(mar.reached, plan.visits)
    people = np.maximum((mar.reached > NEVER_SEEN).sum(axis=0), 1)
    share = left.sum(axis=0) / people
    # Who left can differ by outcome. So each row is there twice, once in each pattern, and an outcome has one of them.
    gone = left[plan.seen_design.subjects]
    y = np.vstack([np.where(gone, np.nan, mar.y), np.where(gone, mar.y, np.nan)])
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    design, y, second = plan.design.take(rows % plan.seen_rows), y[rows], (rows >= plan.seen_rows)[:, None]

    per_test = ("estimate", "se", "df", "completers", "completers_se", "difference", "difference_se")
    found = {name: np.full((m, tests), np.nan) for name in per_test}
    found |= {"deviance": np.full(m, np.nan), "status": mar.fits.status.astype(np.int16)}
    own = np.zeros((m, p), dtype=bool)
    if (fitted := np.flatnonzero(mar.fits.fitted)).size:
        whitened = design.x @ plan.seen_model.bases.x  # keeps the span of each leading set of columns
        own[fitted] = _estimable_differences(whitened, second, np.isfinite(y[:, fitted]).astype(float))
    for columns in np.unique(own[fitted], axis=0):
        group = fitted[(own[fitted] == columns).all(axis=1)]
        names = (*design.names, *(f"dropout:{name}" for name in np.array(design.names)[columns]))
        doubled = replace(design, x=np.hstack([design.x, second * design.x[:, columns]]), names=names)
        fits = fit(doubled, np.ascontiguousarray(y[:, group]), reml=question.reml, observed=question.observed)
        for name, values in _average(fits, question.contrasts, columns, share[group], people[group]).items():
            found[name][group] = values
    for name in ("estimate", "se", "df", "status"):
        found[name] = found[name][:, None]
    borrowed = ~own & (mar.fits.fitted & (share > 0))[:, None]
    return found | {"setting": np.full((m, 1), np.nan), "share": share, "borrowed": borrowed}


def _estimable_differences(x: np.ndarray, second: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Outcomes × coefficients: whether the dropouts' difference adds to the columns before it, on the seen rows."""
    both, p = np.hstack([x, second * x]), x.shape[1]
    gram = np.stack([seen.T @ (both * column[:, None]) for column in both.T], axis=1)
    adds = np.empty((seen.shape[1], 2 * p), dtype=bool)
    for j in range(2 * p):
        adds[:, j] = gram[:, j, j] > _ALIASED
        gram -= gram[:, :, j, None] * (gram[:, j] / np.where(adds[:, j], gram[:, j, j], np.inf)[:, None])[:, None]
    return adds[:, p:]


def _average(fits: Fits, contrasts: np.ndarray, own: np.ndarray, share: np.ndarray, people: np.ndarray) -> Arrays:
    base = np.hstack([contrasts, np.zeros((len(contrasts), own.sum()))])
    change = np.hstack([np.zeros(contrasts.shape), contrasts[:, own]])
    differs = change.any(axis=1)
    completers, completers_se, _ = fits.t_tests(base)
    difference, difference_se = np.zeros(completers.shape), np.full(completers.shape, np.nan)
    if differs.any():
        difference[:, differs], difference_se[:, differs], _ = fits.t_tests(change[differs])
    shares, which = np.unique(share, return_inverse=True)
    each_share = fits.t_tests(np.vstack([base + value * change for value in shares]))
    estimate, se, df = (part.reshape(len(share), len(shares), -1)[np.arange(len(share)), which] for part in each_share)
    return {
        "estimate": estimate,
        "se": np.sqrt(se**2 + (share * (1 - share) / people)[:, None] * difference**2),
        "df": df,
        "completers": completers,
        "completers_se": completers_se,
        "difference": np.where(differs, difference, np.nan),
        "difference_se": difference_se,
        "deviance": fits.deviance,
        "status": fits.status,
    }
