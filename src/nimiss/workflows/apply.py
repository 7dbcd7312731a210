"""`nimiss apply`: predict new people with a saved model."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimiss.cpm.details import ApplyDetails
from nimiss.cpm.results import as_labels, prediction_columns
from nimiss.cpm.saved import SavedModel
from nimiss.cpm.scores import fold_values, lead_metric, metric_names
from nimiss.cpm.verdict import METRIC_NAMES
from nimiss.data.connectomes import Connectomes, natural_order, node_count
from nimiss.data.findings import Findings
from nimiss.data.labels import label_key, level_key, match_labels
from nimiss.errors import InputError, counted, listing
from nimiss.io.connectomes.motion import task_key
from nimiss.io.connectomes.nodes import numbered
from nimiss.io.models import read_model
from nimiss.options.cpm import PeopleOptions
from nimiss.workflows.inputs.connectomes import load_connectomes
from nimiss.workflows.inputs.prediction import People, match_people
from nimiss.workflows.inputs.table import load_table, row_numbers
from nimiss.workflows.result import Result
from nimiss.workflows.run import Run, workflow

_PEOPLE_AT_A_TIME = 64


@workflow("apply", PeopleOptions)
def apply_cpm(model: Any, connectomes: Any, *, options: PeopleOptions, run: Run) -> Findings:
    """Predict new people with a model: a saved file, or a result of `run_cpm`, which stands for its first model.

    The result has the table `predictions`, and `scores` where `table` holds the target.
    """
    saved = _open_model(model, run)
    people = _load_people(connectomes, saved, options, run)
    _check_atlas(saved, people.located)
    _check_scale(saved, people.located)
    positions = _task_positions(saved, people.located.tasks, run)
    present = people.present[:, positions] & (positions >= 0)
    covariates = _covariates(saved, people, run)
    observed = _observed(saved, people, covariates, run)
    needed = [task for task, name in enumerate(saved.tasks) if saved.method.imputer == f"only-{name}"]
    usable = present[:, needed or slice(None)].any(axis=1)
    if not usable.any():
        raise InputError(f"Nobody has a scan that the model uses ({saved.method.imputer}). Choose another model.")
    if not usable.all():
        run.say(
            f"People with no scan that the model uses get no prediction: {(~usable).sum():,}.", people.names(~usable)
        )
    run.start()

    predicted, scores = _predict(saved, people, positions, present, covariates)
    predicted[~usable] = scores[~usable] = np.nan
    columns = {"subject": people.subjects, **prediction_columns(predicted, scores, saved.classes)}
    headline = [f"Predicted {saved.target} for {counted(int(usable.sum()), 'person', 'people')}."]
    if saved.covariates and not saved.classes:
        headline.append(f"The values are what is left of {saved.target} after {listing(saved.covariates)}.")
    tables: dict[str, Any] = {}
    if (scored := usable & ~np.isnan(observed)).any():
        columns["observed"] = as_labels(observed, saved.classes)
        held_out = np.column_stack([observed, predicted, scores])
        tables["scores"] = _scores(held_out, {"all": scored, "complete": scored & present.all(axis=1)}, saved)
        if not np.isnan(lead := tables["scores"]["value"][0]):
            headline.append(
                f"{METRIC_NAMES[lead_metric(len(saved.classes))]} is {lead:.2f} in the {scored.sum():,} who have it. "
                "That is a test only if none of them, or of their relatives, trained the model."
            )
    about = (saved.target, tuple(saved.classes), saved.model.kind, saved.method, tuple(saved.covariates))
    details = ApplyDetails(*about, saved.model.n_train, len(saved.model.edge), tuple(saved.tasks), present)
    return Findings("apply", headline, {"predictions": pd.DataFrame(columns), **tables}, details)


def _open_model(model: Any, run: Run) -> SavedModel:
    if isinstance(model, str | os.PathLike):
        run.record(model)
        return read_model(Path(model))
    if not isinstance(model, Result) or model.findings.report != "cpm":
        raise InputError("The model must be the path of a file from `nimiss cpm`, or a result of run_cpm.")
    lead = model.findings.details.targets[0].lead
    for arrays in model.findings.archives.values():
        if (saved := SavedModel.from_arrays(arrays)).method == lead:
            return saved
    raise InputError(f"A model with {lead.imputer} holds people's data, so it is not kept. Use another imputer.")


def _load_people(source: Any, saved: SavedModel, options: PeopleOptions, run: Run) -> People:
    if options.table is None:
        if saved.covariates:
            raise InputError(f"The model adjusts for {listing(saved.covariates)}. Give them in a --table.")
        located = load_connectomes(source, options, run)
        subjects = located.subjects or numbered(len(located.present))
        rows = sorted(range(len(subjects)), key=lambda row: natural_order(label_key(subjects[row])))
        return People(replace(located, subjects=subjects), np.array(rows), pd.DataFrame(index=rows))
    labels = [name for name, levels in zip(saved.covariates, saved.levels, strict=True) if levels]
    labels += [*saved.columns[: bool(saved.classes)], *filter(None, [options.id])]
    table = load_table(options.table, options, run, named=[*saved.covariates, *saved.columns], labels=labels)
    if absent := [name for name in saved.covariates if name not in table]:
        raise InputError(f"The model adjusts for {listing(absent)}, which the table lacks. Add the columns.")
    return match_people(source, table, options, run)


def _check_scale(saved: SavedModel, connectomes: Connectomes) -> None:
    if saved.fisher_z and not connectomes.fisher_z and not any((np.abs(own) > 1).any() for own in connectomes.edges):
        raise InputError(
            "The model was trained on Fisher's z, but these connectomes lie within ±1, as raw correlations do. "
            "Add --fisher-z."
        )


def _check_atlas(saved: SavedModel, connectomes: Connectomes) -> None:
    def size(edges: int) -> str:
        return f"{edges:,} edges ({node_count(edges)} nodes)" if node_count(edges) else f"{edges:,} edges"

    if (edges := connectomes.edges.shape[2]) != saved.edge_count:
        raise InputError(
            f"The model was trained on {size(saved.edge_count)}, but these connectomes have {size(edges)}. "
            "Use the same atlas."
        )
    for position, (trained, new) in enumerate(zip(saved.nodes, connectomes.nodes or (), strict=False)):
        if level_key(trained) != level_key(new):
            raise InputError(
                f"Node {position + 1} is '{new}' in these connectomes, but '{trained}' in the model. "
                "Use the same atlas, in the same order."
            )


def _task_positions(saved: SavedModel, tasks: tuple[str, ...], run: Run) -> np.ndarray:
    """Where each of the model's tasks is among the new ones, or -1."""
    positions = match_labels(saved.tasks, tasks, task_key)
    if (positions < 0).all() and tasks == numbered(len(saved.tasks)):
        run.say(f"The tasks have no names, so they are taken in the model's order: {listing(saved.tasks)}.")
        return np.arange(len(tasks))
    if unknown := [task for at, task in enumerate(tasks) if at not in positions]:
        raise InputError(
            f"The model does not know the task {listing(unknown)}: it was trained on {listing(saved.tasks)}. "
            "Choose or name the tasks with --tasks."
        )
    if absent := [task for task, position in zip(saved.tasks, positions, strict=True) if position < 0]:
        run.say(f"Nobody has the model's task {listing(absent)}, so it counts as missing.")
    return positions


def _numbers(people: People, name: str, levels: list[str]) -> np.ndarray:
    """A column in the model's coding. A level that the model never saw is -1."""
    column = people.table[name]
    if levels:
        return np.where(column.isna(), np.nan, match_labels(column, levels, level_key))
    if isinstance(column.dtype, pd.CategoricalDtype) and column.notna().any():
        row = row_numbers(people.table, column.notna().to_numpy())[0]
        raise InputError(f"'{name}' was a number for the model, but row {row} of the table holds text. Correct it.")
    return column.to_numpy(float, na_value=np.nan)


def _covariates(saved: SavedModel, people: People, run: Run) -> np.ndarray:
    values = np.empty((len(people.rows), len(saved.covariates)))
    for column, name, levels in zip(values.T, saved.covariates, saved.levels, strict=True):
        column[:] = _numbers(people, name, levels)
        if levels and (new := column < 0).any():
            if new.sum() == np.count_nonzero(~np.isnan(column)) and len(levels) == 2:
                raise InputError(f"The model knows '{name}' as {listing(levels)}. Spell the table's values alike.")
            run.caution(
                f"{counted(int(new.sum()), 'person has', 'people have')} a level of '{name}' that the model never saw, "
                "so its effect on their edges could not be removed."
            )
        if (gaps := np.isnan(column)).any():
            run.say(f"People who lack '{name}' take its training mean or mode: {gaps.sum():,}.", people.names(gaps))
    return values


def _observed(saved: SavedModel, people: People, covariates: np.ndarray, run: Run) -> np.ndarray:
    """The target as the model predicts it: a class code, or a number less the covariates' fit."""
    if absent := [name for name in saved.columns if name not in people.table]:
        if people.table.columns.size:
            run.say(f"The table has no {listing(absent)}, so the predictions are not scored.")
        return np.full(len(people.rows), np.nan)
    values = np.column_stack([_numbers(people, name, saved.classes) for name in saved.columns])
    if saved.classes and (values < 0).any():
        stray = people.table[saved.target][values[:, 0] < 0].iloc[0]
        raise InputError(
            f"'{saved.target}' holds '{stray}', but the model's classes are {listing(saved.classes)}. "
            "Spell them alike, or leave those people out with --where."
        )
    return saved.component.scores(values) - saved.model.design(covariates, len(values)) @ saved.model.y_coefficients


def _predict(
    saved: SavedModel, people: People, positions: np.ndarray, present: np.ndarray, covariates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    parts = []
    for start in range(0, len(present), _PEOPLE_AT_A_TIME):
        some = slice(start, start + _PEOPLE_AT_A_TIME)
        edges = people.located.edges[people.rows[some, None], positions]
        parts.append(saved.model.predict(edges, present[some], covariates[some]))
    return np.concatenate([predicted for predicted, _ in parts]), np.concatenate([scores for _, scores in parts])


def _scores(held_out: np.ndarray, sets: dict[str, np.ndarray], saved: SavedModel) -> pd.DataFrame:
    classes, rows = len(saved.classes), []
    for name, people in sets.items():
        if people.any():
            values = fold_values(held_out[people][None], np.zeros(people.sum(), int), classes)[0, :, 0]
            rows += [(name, *pair, people.sum()) for pair in zip(metric_names(classes), values, strict=True)]
    return pd.DataFrame(rows, columns=["tested_on", "metric", "value", "n_test"])
