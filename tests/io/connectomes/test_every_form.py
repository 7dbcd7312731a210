from functools import cache

import numpy as np
import pandas as pd
import pytest

import nimiss
from nimiss.workflows.inputs.connectomes import join_people
from tests.io.connectomes.studies import FORMS, TASKS, load, make_study

STUDY = make_study()
PREDICTION = {"table": STUDY.table, "target": "trait", "folds": 3, "repeats": 1, "penalty": 1, "jobs": 1}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_connectomes(form, tmp_path):
    source, options = form(STUDY, tmp_path)
    given = source.copy() if isinstance(source, np.ndarray) else None
    connectomes, run = load(source, people=30, **options)
    connectomes, table = join_people(connectomes, STUDY.table, "participant_id", run)
    np.testing.assert_allclose(connectomes.edges, STUDY.edges, rtol=2e-5, atol=1e-7)
    assert connectomes.edges.dtype == np.float32
    assert np.argwhere(~connectomes.present).tolist() == [[1, 0], [4, 1]]
    assert connectomes.tasks == TASKS
    assert list(connectomes.subjects) == list(table.participant_id) == list(STUDY.table.participant_id)
    assert connectomes.nodes in (None, tuple(STUDY.nodes))
    if given is not None:
        np.testing.assert_array_equal(source, given)


@cache
def prediction_from_the_array():
    return nimiss.run_cpm(STUDY.edges, tasks=TASKS, **PREDICTION).predictions


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_predictions(form, tmp_path):
    source, options = form(STUDY, tmp_path)
    predictions = nimiss.run_cpm(source, **options, **PREDICTION).predictions
    pd.testing.assert_frame_equal(predictions, prediction_from_the_array(), rtol=0, atol=1e-4)
