"""From a study to its findings: the available-data analysis, and the complete-case one beside it."""

from functools import partial
from typing import Any

import numpy as np

from nimiss.data.findings import Findings
from nimiss.data.outcomes import Outcomes
from nimiss.data.space import Grid, Labels, Parcels
from nimiss.errors import InputError
from nimiss.formula.parse import parse_formula
from nimiss.lme import familywise
from nimiss.lme.analysis import Plan, analyse
from nimiss.lme.flips import FlipTest, flip_test
from nimiss.lme.summary import Analysis, Summary
from nimiss.options.lme import LmeOptions
from nimiss.parallel import Runner
from nimiss.spatial.clusters import Graph, connect
from nimiss.workflows.inputs.study import Study, load_study
from nimiss.workflows.lme import maps, tables, words
from nimiss.workflows.lme.plans import leading_tests, make_plans
from nimiss.workflows.lme.trajectories import trajectories
from nimiss.workflows.run import Run, workflow

_ANALYSIS_NAMES = {"available": "available data", "complete": "complete cases"}


@workflow("lme", LmeOptions)
def fit_lme(table: Any, *, options: LmeOptions, run: Run) -> Findings:
    """Fit a mixed model at every outcome, on all available data and, given `visit`, on the complete cases too.

    `table` has one row for each observation. The keywords are the options of `nimiss lme`.
    """
    smaller = [parse_formula(text) for text in options.compare]
    study = load_study(table, options, run, smaller)
    plans, tested = make_plans(study, smaller, options)
    graph = _neighbours(study, tested, options, run)
    flip_tests = {
        analysis: {name: flip_test(plan.model.design, name, rows) for name, rows in tested.items()}
        for analysis, plan in plans.items()
    }

    runner = run.start()
    analyses = {}
    for analysis, plan in plans.items():
        outcomes = study.outcomes if analysis == "available" else study.outcomes.take(np.asarray(study.complete))
        found = analyses[analysis] = analyse(plan, outcomes, runner, f"Fitting {_ANALYSIS_NAMES[analysis]}")
        if analysis == "available":
            words.require_some_fit(found, study.outcomes.space)
        _add_family_wise(found, plan, flip_tests[analysis], outcomes, graph, options, runner)

    space = study.outcomes.space
    summary = Summary(
        formula=study.model.formula.text,
        subject=study.subject,
        visits=study.visits,
        flow=study.flow,
        analyses=analyses,
        leading=list(tested) or leading_tests(study.model, plans["available"]),
        coverage=_coverage(plans["available"], study.outcomes, tested),
        trajectories=partial(trajectories, study, plans, options.visit),
    )
    words.tell(summary, space, options, run)
    found_tables = tables.tables(summary, space, options.alpha)
    return Findings(
        report="lme",
        headline=words.headline(summary, space, options.alpha),
        tables=found_tables,
        details=summary,
        space=space,
        maps=maps.maps(summary, options.alpha) if space.is_image else [],
        mapped=tables.PER_OUTCOME if space.is_image and not isinstance(space, Parcels) else frozenset(),
    )


def _neighbours(study: Study, tested: dict[str, np.ndarray], options: LmeOptions, run: Run) -> Graph | None:
    if not tested:
        return None
    space = study.outcomes.space
    if options.cluster_method == "acf":
        if not isinstance(space, Grid):
            raise InputError("--cluster-method acf needs volumes. Leave it out, and sign flips are used.")
        if wide := [name for name, rows in tested.items() if len(rows) > 1]:
            raise InputError(f"--cluster-method acf tests one column, and {wide[0]} has several. Use flip.")
    graph = connect(space, options.connectivity)
    if graph is None and not isinstance(space, Labels | Parcels):
        run.say(f"No clusters: {space.noun[1]} have neighbours only with --surface.")
    return graph


def _add_family_wise(
    found: Analysis,
    plan: Plan,
    tests: dict[str, FlipTest | None],
    outcomes: Outcomes,
    graph: Graph | None,
    options: LmeOptions,
    runner: Runner,
) -> None:
    flips_seed, fields_seed = np.random.SeedSequence(options.seed).spawn(2)
    for name, test in tests.items():
        found.family_wise[name] = familywise.by_sign_flips(
            test,
            outcomes,
            ~np.isnan(found.test(name).p),
            found.roots,
            graph if options.cluster_method == "flip" else None,
            count=options.permutations,
            cluster_p=options.cluster_p,
            alpha=options.alpha,
            seed=flips_seed,
            runner=runner,
            label=f"Flipping signs for {name}",
        )
    if graph and options.cluster_method == "acf" and isinstance(grid := outcomes.space, Grid):
        from nimiss.spatial.smoothness import Acf, simulate_cluster_sizes

        found.acf = familywise.residual_smoothness(plan, outcomes, runner)
        settings = (options.cluster_p, options.connectivity, options.permutations, fields_seed, runner)
        sizes = simulate_cluster_sizes(grid, Acf(*found.acf[:3]), *settings)
        for name, flipped in found.family_wise.items():
            found.family_wise[name] = familywise.with_acf_clusters(
                flipped, found.t_tests[name], graph, sizes, options.cluster_p, options.alpha
            )


def _coverage(plan: Plan, outcomes: Outcomes, tested: dict[str, np.ndarray]) -> dict[str, float]:
    """Coverage that differs with the tested term fakes effects, so the same model is fitted to it."""
    if not tested or not outcomes.space.is_image or np.ptp(outcomes.counts) == 0:
        return {}
    found = analyse(plan, Outcomes.from_array(outcomes.counts[:, None] / outcomes.space.size), Runner(), "")
    return {name: float(p) for name in tested if not np.isnan(p := found.test(name).p[0])}
