"""The report of `nimiss simulate dropout`."""

from functools import partial

import pandas as pd

from nimiss.data.findings import Findings
from nimiss.errors import listing
from nimiss.options.simulate_dropout import DropoutOptions
from nimiss.report.page import Block, Page, Plot, Table
from nimiss.report.simulate_dropout import figures
from nimiss.simulate.dropout_summary import MECHANISM_NAMES, STRENGTH_BINS, TARGET_POWER, effect_of_interest, plus_minus

_CAUSES = {
    "covariate": "the group",
    "auxiliary": "a variable unrelated to the outcome",
    "mar": "the last observed value (missing at random)",
    "mnar": "the next, unobserved value (missing not at random)",
}


def compose(findings: Findings) -> Page:
    options: DropoutOptions = findings.options
    summary, replications = findings.table("summary"), findings.table("replications")
    strength, subjects = max(summary["strength"], key=abs), options.sample_sizes[-1]
    low, high = options.strength_ranges[0]
    at_strength = f"strength {strength:g}" if low == high else f"the strongest 1/{STRENGTH_BINS} of the range"
    shown = f"{at_strength}, with {subjects:,} people"
    largest, studies = (table[table["subjects"] == subjects] for table in (summary, replications))
    strongest = studies[(studies["strength"] - strength).abs() <= (high - low) / STRENGTH_BINS / 2]
    retention = findings.table("retention").query("strength == @strength and subjects == @subjects")
    symbol = figures.SYMBOLS[effect_of_interest(options)]

    finding: list[Block] = [_bias_plot(largest, studies, options)]
    if len(options.sample_sizes) > 1:
        caption = (
            f"The share of studies in which {symbol} is significant at α = {options.alpha:g}, at {at_strength}. "
            f"Bars are two Monte Carlo errors; the dotted line is {TARGET_POWER:.0%}."
        )
        finding.insert(
            0, Plot("power", caption, partial(figures.power, summary[summary["strength"] == strength], options))
        )
    seen = f"The share of people seen at each wave, at {shown}. Bars are two Monte Carlo errors."
    intervals = (
        f"Standard errors of {symbol}, and each study's estimate and {1 - options.alpha:.0%} interval, sorted, "
        f"at {shown} (as Figure 1 of Matta et al.). Red marks an interval that misses the truth."
    )
    sections: dict[str, list[Block]] = {
        MECHANISM_NAMES[mechanism]: [
            Table(f"At {shown}. ± is one Monte Carlo error.", _rows(largest, mechanism, strength)),
            Plot(
                f"intervals-{mechanism}",
                intervals,
                partial(figures.intervals, strongest[strongest["mechanism"] == mechanism], options),
            ),
        ]
        for mechanism in options.mechanism
    }
    people: list[Block] = [Plot("retention", seen, partial(figures.retention, retention, options))]
    return Page("A simulated study with dropout", finding, people, sections, _assumptions(options), _methods(options))


def _bias_plot(summary: pd.DataFrame, studies: pd.DataFrame, options: DropoutOptions) -> Plot:
    people = f"with {options.sample_sizes[-1]:,} people"
    if summary["strength"].nunique() == 1:
        caption = f"Bias of each parameter, {people}. Bars are two Monte Carlo errors."
        return Plot("bias", caption, partial(figures.bias_by_mechanism, summary, options))
    caption = (
        f"Bias against the strength of dropout, {people} (as Figure 2 of Matta et al.). "
        "Bands are two Monte Carlo errors; a range of strengths is smoothed by loess."
    )
    return Plot("bias", caption, partial(figures.bias_by_strength, summary, studies, options))


def _rows(summary: pd.DataFrame, mechanism: str, strength: float) -> pd.DataFrame:
    rows = summary[(summary["mechanism"] == mechanism) & (summary["strength"] == strength)]

    def with_error(name: str, error: str, scale: float = 1) -> list[str]:
        return list(map(plus_minus, rows[name] * scale, rows[error] * scale))

    return pd.DataFrame(
        {
            "Analysis": rows["analysis"],
            "Parameter": rows["parameter"].map(figures.SYMBOLS),
            "Truth": rows["truth"],
            "Mean": with_error("mean", "mc_error"),
            "Mean SE": with_error("mean_se", "mean_se_mc_error"),
            "Coverage, %": with_error("coverage", "coverage_mc_error", 100),
            "Significant, %": with_error("power", "power_mc_error", 100),
            "Fitted": [f"{row.fitted}/{row.replications}" for row in rows.itertuples()],
        }
    )


def _assumptions(options: DropoutOptions) -> list[str]:
    omitted = [
        "The fitted model leaves out the group, so its slope pools both groups. Most of the bias against group 0's "
        "slope comes from that omission, not from dropout."
    ]
    return [
        "Change is linear; random effects and residuals are normal, with the same variances in both groups; and the "
        "groups start at the same mean.",
        "People who leave never return, and everyone is seen at the same times.",
        "Power is for one outcome. For many parcels or voxels, lower --alpha to the corrected level.",
        "No data can say which mechanism holds in a real study. Under MNAR both analyses are biased, and a "
        "significant result may reflect the bias.",
        *omitted * options.omit_covariate,
    ]


def _methods(options: DropoutOptions) -> str:
    def numbers(values: tuple[float, ...]) -> str:
        return listing((f"{value:g}" for value in values), most=50)

    low, high = options.strength_ranges[0]
    strengths = numbers(tuple(low for low, _ in options.strength_ranges))
    return (
        f"Following @matta, we simulated {options.replications:,} studies for each condition, of "
        f"{numbers(tuple(options.sample_sizes))} people ({options.group_share:.0%} in group 1) measured at times "
        f"{numbers(options.waves)}. Outcomes followed a linear growth model with intercept {options.beta1:g}, slope "
        f"{options.beta2:g} and a group difference in slope of {options.beta3:g}; random intercepts and slopes had SDs "
        f"{options.psi11:g} and {options.psi22:g} and correlation {options.rho21:g}, and residuals had SD "
        f"{options.sigma:g}. Dropout followed a discrete-time logistic model with baseline probabilities "
        f"{numbers(options.attrition[: len(options.waves) - 1])}, whose log odds rose by "
        f"{strengths if low == high else f'a value drawn uniformly from {low:g} to {high:g}'} per unit of "
        f"{', or of '.join(_CAUSES[mechanism] for mechanism in options.mechanism)}. We fitted a mixed model with "
        f"random intercepts and slopes (@bates){', omitting the group,' * options.omit_covariate} by REML, to all "
        f"available data and to complete cases, with standard errors from {options.se} information (@kenward) and "
        f"Satterthwaite's degrees of freedom (@kuznetsova). Tests were two-sided at α = {options.alpha:g}."
    )
