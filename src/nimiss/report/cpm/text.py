"""A prediction's assumptions, its TRIPOD+AI items on missing data, and its methods paragraph."""

import numpy as np
import pandas as pd

from nimiss.cpm.details import CpmDetails, TargetDetails
from nimiss.cpm.inputs import COMPLETE_CASE, NO_IMPUTER
from nimiss.data.findings import Findings
from nimiss.errors import counted, listing, prose
from nimiss.options.cpm import LEAVE_ONE_OUT, CpmOptions
from nimiss.report.brain.networks import short
from nimiss.report.page import Table

IMPUTERS = {
    "task-average": "the person's mean of that edge over their other tasks",
    "mean": "the edge's mean in the training set",
    "constant": "the mean of all observed training values",
    "rmc": "robust matrix completion",
    "knn": "the mean of the five nearest people in the training set",
}
MODELS = {
    "ridge": "ridge regression",
    "svm": "a linear support vector machine (C = 1)",
    "sum": "a linear model of the summed positive and summed negative edges (@shen)",
}
_PHENOTYPE_IMPUTERS = {
    "pca": "regularised iterative principal components (@josse)",
    "pmm": "predictive mean matching (@vanbuuren)",
    "forest": "random forests (@stekhoven)",
    "mean": "the training mean",
}


def flow(details: CpmDetails) -> list[tuple[str, int]]:
    """The steps at which people were lost, down to those who are complete."""
    steps = list(details.flow)
    if len(details.targets) == 1:
        steps.append((f"have {short(details.targets[0].name)}", int(details.targets[0].observed.sum())))
    complete = np.all([target.complete for target in details.targets], axis=0)
    steps.append(("are complete" + " for every target" * (len(details.targets) > 1), int(complete.sum())))
    counts = [count for _, count in steps]
    shown = [step for at, step in enumerate(steps) if at in (0, len(steps) - 1) or counts[at] != counts[at - 1]]
    return [(f"People who {text}: {count:,}", count) for text, count in shown]


def assumptions(findings: Findings) -> list[str]:
    details: CpmDetails = findings.details
    options: CpmOptions = findings.options
    lines = []
    if not details.present.all() or _phenotype_imputers(findings):
        lines.append(
            "Imputation helps if people with missing data show the same link between connectome and target as the "
            "rest. It cannot bring back what a missing scan would have shown, and its values are not fit for inference."
        )
        lines.append(
            "Only complete people were tested, and they may differ from the rest. --test-on all scores everyone."
            if options.test_on == "complete"
            else "Who is missing can itself predict. If missingness-only scores near the other methods, the score on "
            "everyone may reflect who was scanned rather than their connectomes."
        )
    lines.append(
        f"People who share a value of {options.groups} stayed within one fold; others are taken to be independent."
        if details.groups
        else "People are taken to be independent. Relatives or sites split across folds inflate the scores: name them "
        "with --groups."
    )
    lines.append(
        f"The linear effects of {prose(details.covariates)} were removed. Other confounds may still drive the score."
        if details.covariates
        else "No confound was removed, so head motion, age or site may drive the score. --covariates removes them."
    )
    if options.tuning == "paper" and options.penalty is None and any(t.model == "ridge" for t in details.targets):
        lines.append(
            "The penalty was tuned on edges that had been selected from the same people, which makes it too small and "
            "can fake a gain. The default, --tuning nested, does not."
        )
    if not options.permutations:
        lines.append("Chance was judged by an approximate interval. --permutations gives an exact test.")
    lines.append(
        "Scores are cross-validated within one sample; nimiss apply tests the saved model on another. The method that "
        "leads is the first that was asked for. The best of several looks better than it is."
    )
    return lines


def tripod_table(findings: Findings) -> Table:
    details: CpmDetails = findings.details
    options: CpmOptions = findings.options
    quality = "A scan or a node whose values were all zero or undefined counted as missing."
    if options.max_fd:
        quality += f" So did a scan with a mean framewise displacement above {options.max_fd:g} mm."
    lacking = (~details.present).sum(axis=0)
    scans = listing(
        (f"{_share(n, len(details.present))} in {task}" for task, n in zip(details.tasks, lacking, strict=True)), 30
    )
    targets = listing(f"{_share((~t.observed).sum(), len(t.observed))} in {t.name}" for t in details.targets)
    items = {
        "7. Quality checks": quality,
        "11. Handling of missing data": f"{_handling(findings)} Reasons for leaving people out are listed above.",
        "20a. Flow of participants": "; ".join(text for text, _ in flow(details)) + ".",
        "20b. Amount of missing data": f"Missing scans, by task: {scans}. Missing targets: {targets}.",
        "21. People in each analysis": "The tables of scores, and summary.tsv, give those trained on and tested.",
        "26. Limitations": "See what was assumed, below. Why the data are missing is for the authors to add.",
        "27a. Missing input in use": "nimiss apply fills a new person's missing scans and nodes as in training, from "
        "their own scans and the saved means. Models with rmc or knn are not saved, since they hold people's data.",
    }
    rows = pd.DataFrame({"Item": list(items), "In this analysis": list(items.values())})
    return Table("The items of TRIPOD+AI that concern missing data.", rows)


def methods(findings: Findings) -> str:
    details: CpmDetails = findings.details
    options: CpmOptions = findings.options
    nodes = f" between {len(details.nodes.node_names):,} nodes" if details.nodes else ""
    sentences = [
        f"We predicted {prose([_target_name(target) for target in details.targets])} from the connectomes of "
        f"{len(details.present):,} people ({details.edge_count:,} edges{nodes}; {counted(len(details.tasks), 'task')}) "
        "by connectome-based predictive modelling (@shen) with imputation of missing data (@liang), "
        f"in nimiss {findings.provenance['versions']['nimiss']}.",
        f"Scans with a mean framewise displacement above {options.max_fd:g} mm counted as missing."
        if options.max_fd
        else "",
        _folds(details, options),
        f"In each fold we regressed {prose(details.covariates)} out of the edges, and out of a numeric target, "
        "with coefficients from the training set."
        if details.covariates
        else "",
        _selection(details, options),
        _handling(findings, cite=True),
        _model(details, options),
        _scoring(findings),
        "Missing data are reported as TRIPOD+AI asks (@collins).",
    ]
    return " ".join(filter(None, sentences))


def _folds(details: CpmDetails, options: CpmOptions) -> str:
    target = details.targets[0]
    if options.folds == LEAVE_ONE_OUT:
        scheme = f"leaving out one {'group' if details.groups else 'person'} at a time"
    else:
        scheme = f"{target.folds}-fold cross-validation" + (f", repeated {target.repeats} times" * (target.repeats > 1))
    complete = prose(
        [f"{count:,}" for count in sorted({int(target.complete.sum()) for target in details.targets})], "or"
    )
    text = f"Performance was estimated by {scheme}, with the same folds for every method. "
    if options.test_on == "complete":
        text += f"The {complete} people with complete data were tested; any others joined the training sets."
    else:
        text += f"Everyone with an observed target was tested, of whom {complete} had complete data."
    if details.groups:
        text += f" No group ({options.groups}; {details.groups:,} in all) was split between training and test."
    return text


def _selection(details: CpmDetails, options: CpmOptions) -> str:
    if options.select == ("none",):
        return "All edges were used."
    words = {"none": "no selection", "auto": "a threshold tuned in inner folds"}
    rules = [words.get(rule, f"the best {rule}" if rule.endswith("%") else f"p < {rule}") for rule in options.select]
    tests = ["analysis of variance" if len(target.classes) > 2 else "Pearson correlation" for target in details.targets]
    return (
        f"Each task's edges were selected by {prose(tests, 'or')} with the target in the training people who had "
        f"that edge ({prose(rules, 'or')})."
    )


def _handling(findings: Findings, cite: bool = False) -> str:
    details: CpmDetails = findings.details
    imputers = "; or by ".join(IMPUTERS[name] for name in findings.options.imputers)
    text = f"Missing edges were imputed within each fold by {imputers}."
    if phenotype := _phenotype_imputers(findings):
        names = [_PHENOTYPE_IMPUTERS[name] if cite else _PHENOTYPE_IMPUTERS[name].split(" (@")[0] for name in phenotype]
        auxiliary = list(dict.fromkeys(name for target in details.targets for name in target.auxiliary))
        text += f" Missing targets of training people were imputed by {prose(names, 'or')}"
        text += f", with {prose(auxiliary)} as auxiliary data" * bool(auxiliary)
        return text + "; an imputed target was never scored."
    if not all(target.observed.all() for target in details.targets):
        return text + " People without the target were left out."
    return text


def _model(details: CpmDetails, options: CpmOptions) -> str:
    models = [target.model for target in details.targets]
    text = f"The model was {prose([MODELS[model] for model in models], 'or')}."
    if "ridge" not in models:
        return text
    if options.penalty is not None:
        return f"{text} The ridge penalty was {options.penalty:g}."
    inner = "with selection and imputation repeated in each" if options.tuning == "nested" else "on the edges selected"
    return f"{text} The ridge penalty was chosen in five inner folds, {inner}."


def _scoring(findings: Findings) -> str:
    details: CpmDetails = findings.details
    words = {"r2": "R² over all held-out predictions of a repeat", "auc": "the area under the ROC curve"}
    text = f"The score was {prose([words[target.metric] for target in details.targets], 'or')}."
    summary = findings.table("summary")
    if (summary["imputer"] == COMPLETE_CASE).any():
        text += " Gains over training on complete cases were tested by the corrected resampled t-test (@nadeau)."
    if permutations := findings.options.permutations:
        text += f" Scores were compared with those of {permutations:,} permutations of the phenotypes."
    return text


def _phenotype_imputers(findings: Findings) -> list[str]:
    return [name for name in dict.fromkeys(findings.table("summary")["phenotype_imputer"]) if name != NO_IMPUTER]


def _target_name(target: TargetDetails) -> str:
    return f"the first principal component of {prose(target.columns)}" if len(target.columns) > 1 else target.name


def _share(count: np.integer, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
