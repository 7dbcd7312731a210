"""How far a mixed model's findings depend on dropout being random."""

from dataclasses import replace
from typing import Any

import numpy as np

from nimiss.data.findings import Findings
from nimiss.errors import InputError, counted, listing
from nimiss.options.sensitivity import METHOD_NAMES, SensitivityOptions
from nimiss.sensitivity.analysis import JOINT_METHODS, analyse
from nimiss.sensitivity.joint import obstacle
from nimiss.sensitivity.plan import Plan, Question
from nimiss.sensitivity.summary import FITTED, STATUS_LABELS, Summary
from nimiss.workflows.inputs.study import load_study
from nimiss.workflows.run import Run, workflow
from nimiss.workflows.sensitivity.output import result_maps, result_tables
from nimiss.workflows.sensitivity.plan import choose_shifts, choose_tests, plan_study
from nimiss.workflows.sensitivity.sentences import headline


@workflow("sensitivity", SensitivityOptions)
def run_sensitivity(table: Any, *, options: SensitivityOptions, run: Run) -> Findings:
    """Set a mixed model's estimates beside what they would be if dropout depended on the values that went unseen.

    `table` has one row for each observation; the outcomes and the model are given as to `fit_lme`. The result has the
    tables `sensitivity` and, by method, `tipping`, `pattern_mixture` and `dependence`.
    """
    study = load_study(table, replace(options, complete="none", min_gap=None), run)
    assert study.visits is not None
    plan, rows, covariates = plan_study(study, options, run)
    tests = choose_tests(study, rows, options, run)
    shifts, moves = choose_shifts(study, plan, rows, tests, options, run)
    methods = _possible_methods(plan, options, run)
    contrasts = np.array(list(tests.values()))
    question = Question(contrasts, moves, options.alpha, options.psi, not options.ml, options.se == "observed")

    _ = plan.seen_model, plan.model  # a design beyond the solver's limits is refused before the work starts
    space = study.outcomes.space
    answers = analyse(plan, question, methods, study.outcomes, run.start())
    summary = Summary(
        space, [*tests], shifts, options.alpha, options.psi, answers, study.visits, study.flow, rows.account, covariates
    )
    _tell_what_was_not_estimated(summary, plan.design.names, run)
    tables = result_tables(summary, options.delta)
    maps = result_maps(summary, options.delta) if space.is_image else []
    return Findings("sensitivity", headline(summary), tables, summary, space, maps, frozenset(tables if maps else ()))


def _possible_methods(plan: Plan, options: SensitivityOptions, run: Run) -> list[str]:
    """`all` means all that the design allows; a method that was asked for by name must run."""
    methods = [method for method in METHOD_NAMES if method in options.method]
    joint = [method for method in methods if method in JOINT_METHODS]
    if not joint or not (why := obstacle(plan)):
        return methods
    if len(methods) < len(METHOD_NAMES) or options.psi:
        raise InputError(
            f"--method {joint[0]} {why}. The methods tipping and pattern-mixture take this design as it is."
        )
    run.caution(f"The selection and shared-parameter models were not fitted. Each {why}.")
    return [method for method in methods if method not in joint]


def _tell_what_was_not_estimated(summary: Summary, names: tuple[str, ...], run: Run) -> None:
    def where(count: int) -> str:
        return f" at {counted(count, *summary.space.noun)}" if summary.space.size > 1 else ""

    fitted = np.isfinite(summary.mar.estimate).any(axis=1)
    if not np.isin(summary.mar.status, FITTED).any():
        why = listing(STATUS_LABELS[code] for code in np.unique(summary.mar.status))
        raise InputError(
            f"No {summary.space.noun[0]} could be fitted (status: {why}). Check the outcomes and the formula."
        )
    for found in (summary.mar, *summary.models):
        failed = np.isnan(found.estimate).all(axis=1) & (fitted | (found is summary.mar))
        if failed.any():
            why = listing(dict.fromkeys(found.failure(outcome) for outcome in np.flatnonzero(failed).tolist()))
            run.say(f"The {found.title} model has no estimate{where(int(failed.sum()))} (status: {why}).")
    if (mixture := summary.answers.get("pattern-mixture")) and (borrowed := mixture["borrowed"]).any():
        which = listing(np.array(names)[borrowed.any(axis=0)])
        run.say(
            f"Those who left cannot estimate {which}{where(int(borrowed.any(axis=1).sum()))}, so the pattern-mixture "
            "model takes the completers' value there."
        )
