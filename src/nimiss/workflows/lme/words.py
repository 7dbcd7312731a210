"""What `lme` says of its results."""

import numpy as np

from nimiss.data.space import Space
from nimiss.errors import InputError, counted
from nimiss.lme.status import Status
from nimiss.lme.summary import Analysis, FTest, Summary, TTest
from nimiss.options.lme import LmeOptions
from nimiss.workflows.run import Run

_MOST_LINES = 8
_FEW_BLOCKS = 15
_WHY_NO_FIT = {
    Status.TOO_FEW_ROWS: "too few rows",
    Status.CONSTANT: "constant, or fully explained by the fixed effects",
    Status.NO_RESIDUAL: "no variation left within people",
    Status.NOT_CONVERGED: "no convergence",
}


def require_some_fit(analysis: Analysis, space: Space) -> None:
    if np.all(analysis.status > Status.SINGULAR):
        raise InputError(
            f"No {space.noun[0]} could be fitted ({_failures(analysis)}). Check the outcomes and the formula."
        )


def tell(summary: Summary, space: Space, options: LmeOptions, run: Run) -> None:
    """How the fits ended, and what a reader must know."""
    for name, analysis in summary.analyses.items():
        fitted, singular = np.sum(analysis.status <= Status.SINGULAR), np.sum(analysis.status == Status.SINGULAR)
        text = f"{'Available data' if name == 'available' else 'Complete cases'}: fitted {fitted:,} of "
        text += counted(space.size, *space.noun)
        text += f", {singular:,} singular (a valid fit, with a variance on its boundary)" if singular else ""
        run.say(text + (f"; no fit for {_failures(analysis)}." if fitted < space.size else "."))
    for term, tested in summary.analyses["available"].family_wise.items():
        if tested.effective_blocks < _FEW_BLOCKS:
            run.caution(
                f"The test of {term} rests on the equivalent of {tested.effective_blocks:.0f} independent people or "
                "families, so sign flips have little power: finding nothing says little."
            )
    for term, p in summary.coverage.items():
        if p <= options.alpha:
            run.caution(
                f"The share of {space.noun[1]} that a scan covers depends on {term} ({_p_text(p)}). Effects near the "
                "edge of coverage may be artefacts: check the nobs map."
            )
    if options.test and options.cluster_method == "acf":
        run.caution("Cluster thresholds from simulated fields can be liberal. Sign flips assume no form of smoothness.")


def headline(summary: Summary, space: Space, alpha: float) -> list[str]:
    available, complete = summary.analyses["available"], summary.analyses.get("complete")
    lines = []
    for name in summary.leading[:_MOST_LINES]:
        if space.size > 1 and complete and np.isnan(complete.test(name).p).all():
            lines.append(f"{_many_outcomes(name, available, None, space, alpha)} Complete cases cannot estimate it.")
        elif space.size == 1:
            line = f"{name}: {_one_outcome(available.test(name))}"
            lines.append(line + (f"; complete cases give {_one_outcome(complete.test(name))}." if complete else "."))
        else:
            lines.append(_many_outcomes(name, available, complete, space, alpha))
    if len(summary.leading) > _MOST_LINES:
        lines.append(f"The results hold {counted(len(summary.leading) - _MOST_LINES, 'more term')}.")
    for index, step in enumerate(available.steps[1:], start=1):
        line = f'"{step.formula}" against the model before it: '
        if space.size == 1:
            lines.append(f"{line}χ²({step.df[0]:g}) = {step.chisq[0]:.2f}, {_p_text(step.p[0])}.")
        else:
            found = [each.steps[index].p_bonferroni <= alpha for each in summary.analyses.values()]
            lines.append(f"{line}better at {_count(found, space, f'Bonferroni {alpha:g}')}")
    return lines


def _one_outcome(test: TTest | FTest) -> str:
    if np.isnan(test.p[0]):
        return "no estimate"
    if isinstance(test, FTest):
        return f"F({test.df1[0]:g}, {test.df2[0]:.0f}) = {test.f[0]:.2f}, {_p_text(test.p[0])}"
    (low,), (high,) = test.interval()
    return f"{test.estimate[0]:.3g} (95% CI {low:.3g} to {high:.3g}, {_p_text(test.p[0])})"


def _many_outcomes(name: str, available: Analysis, complete: Analysis | None, space: Space, alpha: float) -> str:
    analyses = [available, complete] if complete else [available]
    if name not in available.family_wise:
        found = [analysis.test(name).p_fdr <= alpha for analysis in analyses]
        return f"{name}: significant at {_count(found, space, f'false discovery rate {alpha:g}')}"
    tests = [analysis.family_wise[name] for analysis in analyses]
    if tests[0].cluster_p is None:
        found = [test.p <= alpha for test in tests]
        return f"{name}: significant at {_count(found, space, f'family-wise error {alpha:g}')}"
    clusters = counted(int(np.sum(tests[0].cluster_p <= alpha)), "significant cluster")
    found = [test.significant_clusters(alpha) > 0 for test in tests]
    alone = counted(int(np.sum(tests[0].p <= alpha)), *space.noun)
    counts = _count(found, space, f"family-wise error {alpha:g}")
    return f"{name}: {clusters}, with {counts} Significant on their own: {alone}."


def _count(found: list[np.ndarray], space: Space, rule: str) -> str:
    text = f"{found[0].sum():,} of {counted(space.size, *space.noun)} ({rule})"
    if len(found) == 1:
        return text + "."
    if not found[0].any():
        return f"{text}; complete cases find {found[1].sum():,}."
    shared, others = np.sum(found[0] & found[1]), int(np.sum(~found[0] & found[1]))
    return f"{text}; complete cases find {shared:,} of these and {counted(others, 'other') if others else 'no others'}."


def _failures(analysis: Analysis) -> str:
    counts = {why: np.sum(analysis.status == status) for status, why in _WHY_NO_FIT.items()}
    return "; ".join(f"{count:,}: {why}" for why, count in counts.items() if count)


def _p_text(p: float) -> str:
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.2g}"
