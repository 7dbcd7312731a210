"""The finding of a sensitivity analysis, in plain words."""

import numpy as np

from nimiss.errors import counted
from nimiss.sensitivity.summary import Estimates, Summary

_MOST_TESTS = 4


def headline(summary: Summary) -> list[str]:
    if not summary.answers["mar"]["dropouts"].any():
        return ["Nobody dropped out, so no assumption about dropout changes the estimates."]
    describe = _one_outcome if summary.space.size == 1 else _many_outcomes
    lines = [line for test in range(min(len(summary.tests), _MOST_TESTS)) for line in describe(summary, test)]
    if (further := len(summary.tests) - _MOST_TESTS) > 0:
        lines.append(f"The result files have {counted(further, 'further test')}.")
    return lines


def _one_outcome(summary: Summary, test: int) -> list[str]:
    term, mar = f"{summary.tests[test]} for {summary.name(0)}", summary.mar
    if np.isnan(mar.p[0, test]):
        return [f"{term} cannot be estimated, even with dropout at random (status: {mar.failure(0)})."]
    lines = [f"If dropout is at random, {term} is {_estimate(mar, test)}."]
    if "tipping" in summary.answers:
        lines[0] += f" It {_tips(summary, test, 0)}."
    if summary.models:
        verdicts = [found.p[0, test] < summary.alpha for found in summary.models if np.isfinite(found.p[0, test])]
        signs = {
            np.sign(found.estimate[0, test]) for found in (mar, *summary.models) if found.p[0, test] < summary.alpha
        }
        agree = all(verdict == summary.significant[0, test] for verdict in verdicts) and len(signs) < 2
        lead = "The conclusion is the same under" if agree else "The conclusion depends on"
        each = "; ".join(f"{found.title} {_estimate(found, test)}" for found in summary.models)
        lines.append(f"{lead} the other models of dropout: {each}." if verdicts else f"The other models: {each}.")
    return lines


def _estimate(found: Estimates, test: int) -> str:
    estimate, se, p = found.estimate[0, test], found.se[0, test], found.p[0, test]
    if np.isnan(p):
        return f"gives no estimate ({found.failure(0)})"
    return f"{_number(estimate)} (SE {_number(se)}, {'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _tips(summary: Summary, test: int, outcome: int) -> str:
    """What would change this finding, to follow its name."""
    shift, delta = (values[outcome] for values in summary.nearest_tipping(test))
    significant = summary.significant[outcome, test]
    if np.isinf(delta):
        return f"stays {'' if significant else 'non-'}significant however far the unseen values are shifted"
    size = f"{abs(delta) / summary.sd[outcome]:.2g} SD ({_number(abs(delta))}) {'higher' if delta > 0 else 'lower'}"
    condition = f"{summary.shifts[shift].who} then scored {size} than those who stayed would suggest"
    return f"stays significant unless {condition}" if significant else f"would become significant if {condition}"


def _many_outcomes(summary: Summary, test: int) -> list[str]:
    found, noun = summary.significant[:, test], summary.space.noun
    total, fitted = int(found.sum()), int(np.isfinite(summary.mar.p[:, test]).sum())
    lines = [
        f"If dropout is at random, {summary.tests[test]} is significant at {total:,} of {counted(fitted, *noun)} "
        f"(p < {summary.alpha:g}, uncorrected)."
    ]
    if total and "tipping" in summary.answers:
        survives, strongest = summary.survives(test)[found], summary.strongest(test)
        lines[0] += (
            f" Of these, {(survives > 0.5).sum():,} stay so if the values after dropout are shifted by up to 0.5 SD, "
            f"and {(survives > 1).sum():,} by up to 1 SD. The clearest, {summary.name(strongest)}, "
            f"{_tips(summary, test, strongest)}."
        )
    if total and summary.models:
        each = "; ".join(_kept(summary, model, test) for model in summary.models)
        lines.append(f"Of the {total:,}, the other models of dropout keep: {each}.")
    return lines


def _kept(summary: Summary, model: Estimates, test: int) -> str:
    failed = int((summary.significant[:, test] & np.isnan(model.p[:, test])).sum())
    return f"{model.title} {summary.kept(model, test).sum():,}" + f" ({failed:,} without an estimate)" * bool(failed)
