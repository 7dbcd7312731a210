"""`nimiss describe`: what is missing from a longitudinal study or from connectomes, and what predicts it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nimiss.data.findings import Findings, Map
from nimiss.errors import counted, listing
from nimiss.lme.inference import fdr
from nimiss.missingness.describe import Sample, describe
from nimiss.missingness.description import ALPHA
from nimiss.missingness.dropout import LAST_OUTCOME, Risks
from nimiss.missingness.logistic import p_of_z
from nimiss.missingness.outcomes import OutcomeTests, examine_outcomes
from nimiss.options.describe import DescribeOptions
from nimiss.workflows.inputs.description import load_sample
from nimiss.workflows.run import Run, workflow

_CASES_A_TERM = 5


@workflow("describe", DescribeOptions)
def describe_missing(source: Any, *, options: DescribeOptions, run: Run) -> Findings:
    """Say what is missing from a longitudinal table or from connectomes, and what predicts it.

    The result has `patterns`, `retention`, `differences`, `dropout_model`, `covariates` and `mcar`.
    """
    sample = load_sample(source, options, run)
    risks = sample.risks()
    _tell_limits(sample, risks, run)
    runner = run.start()
    space, tests = None, None
    if sample.outcomes:
        space = sample.outcomes.space
        tests = examine_outcomes(sample.outcomes, sample.visits, risks if sample.has_order else None, runner)
    found, tables = describe(sample, risks, tests)
    if found.last_outcome_z is not None:
        found = replace(found, dependent=int((fdr(p_of_z(found.last_outcome_z)) < ALPHA).sum()))
    maps = _maps(tests, found.last_outcome_z) if tests and space and space.is_image else []
    return Findings("describe", found.headline(), dict(tables), found, space, maps)


def _tell_limits(sample: Sample, risks: Risks | None, run: Run) -> None:
    if risks is None:
        if not sample.visits.usable.all():
            run.say("There is no model of who is missing: it needs people of both kinds who have every covariate.")
        return
    if risks.lacking:
        run.say(f"The model of who is missing leaves out {counted(risks.lacking, 'row')} for lack of a covariate.")
    if idle := [covariate.name for covariate in sample.covariates if covariate.name not in risks.owners]:
        run.say(f"The model of who is missing leaves out {listing(idle)}, which its other terms determine.")
    rarer = int(min(risks.event.sum(), (~risks.event).sum()))
    if rarer < _CASES_A_TERM * (len(risks.owners) + 1):
        run.caution(
            f"The model of who is missing has only {counted(rarer, 'case')} of the rarer kind, for "
            f"{counted(len(risks.owners), 'covariate term')}. Its tests are weak and only approximate."
        )


def _maps(tests: OutcomeTests, z: np.ndarray | None) -> list[Map]:
    values = [("available", None, "nobs", tests.observed), ("mcar", None, "p", tests.little["p"])]
    dropout = [] if z is None else [("dropout", LAST_OUTCOME, "z", z), ("dropout", LAST_OUTCOME, "p", p_of_z(z))]
    maps = (*values, *dropout)
    return [Map(analysis, term, stat, partial(np.asarray, array, float)) for analysis, term, stat, array in maps]
