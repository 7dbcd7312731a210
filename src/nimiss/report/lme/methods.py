"""What `lme` assumed and did, in words: the assumptions, COBIDAS's items and the methods paragraph."""

import numpy as np
import pandas as pd

from nimiss.data.findings import Findings
from nimiss.data.space import Cifti, Edges, Grid, Space
from nimiss.errors import counted, prose
from nimiss.lme.summary import Analysis, FamilyWise, Summary
from nimiss.options.lme import LmeOptions
from nimiss.report.lme.tables import is_single
from nimiss.report.page import Table


def assumptions(findings: Findings, space: Space) -> list[str]:
    summary: Summary = findings.details
    available = summary.analyses["available"]
    lines = [
        "Outcomes are missing at random: whether one is missing may depend on the model's variables and on that "
        "person's observed outcomes, but not on the missing value itself. No data can confirm this. If people left "
        "because of a change that was never measured, the estimates are biased; nimiss sensitivity says how large "
        "such a departure would have to be to change the conclusion.",
        "Whatever predicts both the outcome and its being missing, head motion for instance, is in the formula.",
        "The formula has the right shape over time and the right random effects; residuals are independent and roughly "
        "normal, with one variance. Leaving out a random slope that is real makes p-values too small.",
    ]
    if not is_single(space):
        lines.append(f"One formula, and one reason for missing visits, holds at every {space.noun[0]}.")
    if space.is_image and findings.options.zeros != "values":
        lines.append(
            "An exact 0 in an image is lost coverage. Smoothing turns it into small values, which count as data."
        )
    if available.family_wise:
        lines.append(
            "Sign flips take people, or their families, to be independent. They have little power when fewer than "
            "about 15 of them carry the information on a term. With strongly skewed outcomes and unequal variances "
            "they can give about 20% false positives instead of 5%, as Bonferroni's correction does."
        )
    if _clustered(available):
        lines.append(
            f"A significant cluster says that there is an effect somewhere in it, not at each of its {space.noun[1]}. "
            "Another --cluster-p would give other clusters."
        )
    return lines


def inference_table(findings: Findings, space: Space) -> Table:
    summary: Summary = findings.details
    options: LmeOptions = findings.options
    available = summary.analyses["available"]
    items = {
        "Search region": _search_region(space, options),
        "Model": f"{summary.formula}, by {_criterion(options)}, with its own variances at each {space.noun[0]}",
        "Sample": f"{counted(available.rows, 'observation')} of {counted(available.people, 'person', 'people')}",
        "Statistic": f"Two-sided t, or F, with standard errors from {options.se} information",
        "Degrees of freedom": "Satterthwaite's" + _df_range(available, summary.leading[0]),
        "Correction": f"False discovery rate and Bonferroni at {options.alpha:g}, over each term's {space.noun[1]}",
    }
    for term, tested in available.family_wise.items():
        items[f"Family-wise test of {term}"] = (
            f"Largest score statistic over {options.permutations:,} sign flips of {tested.blocks:,} independent blocks "
            f"(as informative as {tested.effective_blocks:,.0f} equal ones), at {options.alpha:g}"
        )
        if tested.clusters is not None:
            items[f"Clusters of {term}"] = _cluster_rule(tested, space, options)
    if available.acf:
        items["Smoothness of residuals"] = _smoothness(available.acf)
    if len(available.family_wise) > 1:
        items["Several terms"] = "Each is corrected on its own, not for the others"
    items["Software"] = f"nimiss {findings.provenance['versions']['nimiss']}, seed {options.seed}"
    caption = "What COBIDAS (Nichols et al., 2017) asks a paper to state about its group model and inference."
    return Table(caption, pd.DataFrame(items.items(), columns=["Item", "This run"]))


def methods(findings: Findings, space: Space) -> str:
    summary: Summary = findings.details
    options: LmeOptions = findings.options
    available, complete = summary.analyses["available"], summary.analyses.get("complete")
    where = "" if is_single(space) else f" at each of {counted(space.size, *space.noun)}"
    sentences = [
        f"We fitted the linear mixed model {summary.formula}{where} by {_criterion(options)}, as lme4 defines it "
        f"(@bates), with nimiss {findings.provenance['versions']['nimiss']}.",
        f"We used all available data, {counted(available.rows, 'observation')} of {available.people:,} participants, "
        "which is valid if outcomes are missing at random (@matta).",
    ]
    if np.ptp(available.n_obs):
        sentences.append(f"An observation that lacked one {space.noun[0]} was left out of that {space.noun[0]} only.")
    information = "observed information (@kenward)" if options.se == "observed" else "expected information"
    sentences.append(
        f"Standard errors came from the {information}, and degrees of freedom from Satterthwaite's method "
        "(@kuznetsova). Tests were two-sided."
    )
    if any(name.startswith("avg(") for name in summary.leading):
        sentences.append(
            "Effects under an interaction were averaged over other factors, with covariates at their mean."
        )
    if not is_single(space) and set(summary.leading) - set(available.family_wise):
        sentences.append(f"The false discovery rate was held at {options.alpha:g} for each term (@benjamini).")
    sentences += _family_wise_methods(available, space, options)
    if available.steps:
        mixture = any(step.on_boundary for step in available.steps)
        sentences.append(
            "Nested models were refitted by maximum likelihood and compared by AIC and likelihood-ratio tests"
            + (", with a 50:50 mixture of χ² distributions for a variance on its boundary" if mixture else "")
            + ("." if is_single(space) else ", Bonferroni-corrected.")
        )
    if complete and summary.visits:
        sentences.append(
            f"For comparison, we repeated the analysis in the {complete.people:,} participants who were "
            f"{summary.visits.completeness_text()} ({counted(complete.rows, 'observation')})."
        )
    if space.is_image:
        sentences.append("Reporting follows COBIDAS (@nichols).")
    return " ".join(sentences)


def _family_wise_methods(analysis: Analysis, space: Space, options: LmeOptions) -> list[str]:
    if not analysis.family_wise:
        return []
    tested = next(iter(analysis.family_wise.values()))
    units = "groups of participants" if tested.blocks < analysis.n_subjects.max() else "participants"
    fixed = f", with {prose(tested.in_fixed)} as fixed effects" if tested.in_fixed else ""
    sentences = [
        f"For {prose(analysis.family_wise)}, family-wise error was held at {options.alpha:g} by "
        f"{options.permutations:,} sign flips of the standardised scores of {tested.blocks:,} independent "
        f"{units}{fixed} (@hemerik)."
    ]
    if _clustered(analysis):
        formed = f"Clusters were formed at two-sided p < {options.cluster_p:g}, {_touching(space, options)}"
        if analysis.acf:
            sentences.append(
                f"{formed}, and their size was judged against {options.permutations:,} Gaussian fields with the "
                f"residuals' autocorrelation ({_smoothness(analysis.acf)}; @cox), which can be liberal (@eklund)."
            )
        else:
            cited = " (@zalesky)" if isinstance(space, Edges) else ""
            sentences.append(f"{formed}{cited}, and their mass was judged against the largest in each flip.")
    return sentences


def _clustered(analysis: Analysis) -> bool:
    return any(tested.clusters is not None for tested in analysis.family_wise.values())


def _criterion(options: LmeOptions) -> str:
    return "maximum likelihood" if options.ml else "restricted maximum likelihood"


def _search_region(space: Space, options: LmeOptions) -> str:
    text = counted(space.size, *space.noun)
    if isinstance(space, Grid):
        sides = " × ".join(f"{side:.3g}" for side in space.voxel_sizes)
        text += f" of {sides} mm ({space.size * space.voxel_sizes.prod() / 1000:,.1f} cm³)"
    if space.is_image:
        text += ", in the given mask" if options.mask is not None else ", observed in at least half of the scans"
    return text


def _df_range(analysis: Analysis, term: str) -> str:
    df = analysis.t_tests[term].df if term in analysis.t_tests else analysis.f_tests[term].df2
    if np.isnan(df).all():
        return ""
    low, middle, high = np.nanquantile(df, [0, 0.5, 1])
    return f"; for {term}, from {low:,.0f} to {high:,.0f} (median {middle:,.0f})"


def _cluster_rule(tested: FamilyWise, space: Space, options: LmeOptions) -> str:
    formed = f"Formed at two-sided p < {options.cluster_p:g}, each sign apart, {_touching(space, options)}"
    if tested.cluster_threshold is None or np.isinf(tested.cluster_threshold):
        return f"{formed}; too few --permutations for any to be significant"
    if options.cluster_method == "acf":
        return f"{formed}; significant above {tested.cluster_threshold:,.0f} voxels, by simulated fields"
    return f"{formed}; significant above a mass of {tested.cluster_threshold:,.1f}, by the same flips"


def _touching(space: Space, options: LmeOptions) -> str:
    voxels = {"faces": "a face", "edges": "a face or an edge", "corners": "a face, an edge or a corner"}
    if isinstance(space, Edges):
        return "from edges that share a node"
    if isinstance(space, Grid):
        return f"from voxels that share {voxels[options.connectivity]}"
    return "from neighbours " + ("within each structure" if isinstance(space, Cifti) else "on the mesh")


def _smoothness(acf: tuple[float, float, float, float]) -> str:
    return "a = {:.2f}, b = {:.2f} mm, c = {:.2f} mm, FWHM {:.1f} mm".format(*acf)
