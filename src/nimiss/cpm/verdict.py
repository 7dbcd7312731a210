"""A cross-validation in plain words."""

import numpy as np

from nimiss.cpm.inputs import COMPLETE_CASE, MISSINGNESS_ONLY, NO_IMPUTER, Method
from nimiss.cpm.results import Validation
from nimiss.cpm.scores import CHANCE, Estimate, corrected_t_test, lead_metric
from nimiss.errors import counted, listing

METRIC_NAMES = {"r2": "R²", "auc": "AUC"}


def headline(validation: Validation) -> list[str]:
    """It leads with the first method that was asked for, so that none is picked for its score."""
    plan, metric = validation.plan, lead_metric(validation.plan.classes)
    lead, tested_on = plan.methods[0], plan.settings.test_on
    score, p = _score(validation, lead, tested_on), validation.permutation_p((lead, tested_on), metric)
    people = counted(int(plan.scored_on(lead)[tested_on].sum()), "person", "people")
    text = f"{plan.target.name}: {METRIC_NAMES[metric]} {_with_interval(score)} in {people}"
    if _adds_people(validation, lead) or lead.imputer == "rmc" or len(plan.settings.select) > 1:
        text += f", with {_name(validation, lead)}"
    if not np.isnan(p):
        text += f"; permutation p = {p:.3g}"
    if not beats_chance(validation, lead, tested_on):
        return [
            f"{text}. This is not shown to beat chance{', so no gain is claimed' * (COMPLETE_CASE in plan.baselines)}."
        ]
    return [f"{text}.", *_against_complete_cases(validation, lead), *_others(validation, lead)]


def beats_chance(validation: Validation, method: Method, tested_on: str) -> bool:
    """By the permutation test where there is one, and else by the score's interval."""
    metric = lead_metric(validation.plan.classes)
    score, p = _score(validation, method, tested_on), validation.permutation_p((method, tested_on), metric)
    can_reach = validation.plan.settings.permutations >= 19 and not np.isnan(p)
    return (p <= 0.05 and score.mean > CHANCE[metric]) if can_reach else score.low > CHANCE[metric]


def cautions(validation: Validation) -> list[str]:
    plan, texts = validation.plan, []
    name, fits = plan.target.name, plan.fold_count * len(plan.folds)
    if empty := empty_folds(validation):
        which = listing((f"{_name(validation, method)} in {count}" for method, count in empty.items()), 4)
        texts.append(
            f"For {name}, no edge passed --select in some of the {fits} folds, so the training mean "
            f"was predicted: {which}."
        )
    mask = plan.methods[-1]
    if mask.imputer == MISSINGNESS_ONLY and beats_chance(validation, mask, "all"):
        texts.append(
            f"Which scans are missing predicts {name} by itself ({METRIC_NAMES[lead_metric(plan.classes)]} "
            f"{_score(validation, mask, 'all').mean:.2f}), so part of the score on all people may not come from the "
            "brain. Compare the score on complete people."
        )
    return texts


def empty_folds(validation: Validation) -> dict[Method, int]:
    counts = {method: int((validation.fact(method, "edges") == 0).sum()) for method in validation.plan.methods}
    return {method: count for method, count in counts.items() if count}


def _score(validation: Validation, method: Method, tested_on: str) -> Estimate:
    return corrected_t_test(validation.by_fold[method, tested_on][0])


def _against_complete_cases(validation: Validation, lead: Method) -> list[str]:
    gain = validation.gain(lead, lead_metric(validation.plan.classes))
    if np.isnan(gain.mean) or not _adds_people(validation, lead):
        return []
    baseline = _score(validation, lead._replace(imputer=COMPLETE_CASE, phenotype_imputer=NO_IMPUTER), "complete")
    verdict = "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "made a difference that is not settled"
    return [
        f"Adding the incomplete people to training {verdict}: on complete people the gain is {_with_interval(gain)}, "
        f"from {baseline.mean:.2f} with complete cases alone."
    ]


def _adds_people(validation: Validation, method: Method) -> bool:
    plan = validation.plan
    return bool(((plan.observed if method.phenotype_imputer == NO_IMPUTER else plan.included) & ~plan.complete).any())


def _others(validation: Validation, lead: Method) -> list[str]:
    plan, texts = validation.plan, []
    others = [m for m in plan.methods[1:] if m.imputer not in (*plan.baselines, MISSINGNESS_ONLY)]
    if others:
        scores = (f"{_name(validation, m)} {_score(validation, m, plan.settings.test_on).mean:.2f}" for m in others)
        texts.append(f"Other methods: {listing(scores, 6)}.")
    alone = [m for m in plan.methods if plan.baselines.get(m.imputer) is not None and m.select == lead.select]
    means = [_score(validation, method, "complete").mean for method in alone]
    if not np.isnan(means).all():
        best = int(np.nanargmax(means))
        texts.append(f"The best single task, with nothing imputed, gives {means[best]:.2f} ({alone[best].imputer}).")
    return texts


def _name(validation: Validation, method: Method) -> str:
    name = (
        method.imputer if method.phenotype_imputer == NO_IMPUTER else f"{method.imputer} + {method.phenotype_imputer}"
    )
    return f"{name} at --select {method.select}" if len(validation.plan.settings.select) > 1 else name


def _with_interval(estimate: Estimate) -> str:
    interval = f" (95% interval {estimate.low:.2f} to {min(estimate.high, 1):.2f})"
    return f"{estimate.mean:.2f}{'' if np.isnan(estimate.low) else interval}"
