import numpy as np
import pandas as pd
import pytest

from nimiss.errors import InputError
from nimiss.workflows.inputs.connectomes import join_people
from tests.io.connectomes.studies import TASKS, bioimage_suite, load, make_study, npz, npz_shuffled_doubles

STUDY = make_study()
MOTION = pd.DataFrame(
    [(f"sub-{subject}", task, 0.1) for subject in STUDY.subjects for task in TASKS], columns=["id", "task", "mean_fd"]
)


def joined(source, table, id_column="participant_id", **options):
    connectomes, run = load(source, people=table.attrs.get("rows", len(table)), **options)
    return *join_people(connectomes, table, id_column, run), run


@pytest.mark.parametrize("seed", range(5))
def test_people_are_matched_by_label_and_the_rest_are_listed(seed, tmp_path):
    table = pd.concat([STUDY.table.sample(20, random_state=seed), pd.DataFrame({"participant_id": ["sub-7"]})])
    source, options = npz_shuffled_doubles(STUDY, tmp_path)
    connectomes, rows, run = joined(source, table, **options)
    people = sorted(table.index[:20])
    np.testing.assert_array_equal(connectomes.edges, STUDY.edges[people])
    assert list(rows.trait) == list(STUDY.table.trait[people])
    assert "Left out 1 person of the table with no connectomes." in run.notes
    assert "Left out 10 people with connectomes but no row in the table." in run.notes


def test_an_unlabelled_array_follows_the_table_as_given_also_after_a_filter():
    order = np.random.default_rng(0).permutation(30)
    edges = STUDY.edges[order]
    table = STUDY.table.iloc[order].reset_index(drop=True).query("trait > 0")
    table.attrs["rows"] = 30
    connectomes, *_ = joined(edges, table)
    np.testing.assert_array_equal(connectomes.edges, STUDY.edges[STUDY.table.trait > 0])
    np.testing.assert_array_equal(edges, STUDY.edges[order])


def test_an_array_that_is_in_order_is_not_copied():
    edges = np.ascontiguousarray(STUDY.edges)
    connectomes, *_ = joined(edges, STUDY.table.assign(participant_id=[f"s{number}" for number in range(30)]))
    assert np.shares_memory(connectomes.edges, edges)


@pytest.mark.parametrize(
    ("table", "id_column", "message"),
    [
        (STUDY.table.replace({"sub-02": "01"}), "participant_id", "more than one row for sub-01, 01"),
        (STUDY.table.assign(participant_id=range(101, 131)), "participant_id", r"No ID .*\(101, .*\(01, "),
        (STUDY.table.rename(columns={"participant_id": "child"}), None, "--id child"),
        (STUDY.table[["trait"]][1:], None, "30 people and the table has 29 rows"),
    ],
)
def test_a_table_that_cannot_be_matched_is_explained(table, id_column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        joined(npz(STUDY, tmp_path)[0], table, id_column)


@pytest.mark.parametrize("form", [npz, bioimage_suite, lambda study, _: (np.ascontiguousarray(study.edges), {})])
@pytest.mark.parametrize("task_column", ["task", "condition"])
def test_scans_above_the_motion_limit_are_missing(form, task_column, tmp_path):
    motion = MOTION.rename(columns={"task": task_column})
    motion.loc[[0, 21, 22], "mean_fd"] = [0.21, 0.5, np.nan]
    source, _ = form(STUDY, tmp_path)
    connectomes, _, run = joined(source, STUDY.table, motion=motion[::-1], max_fd=0.2, tasks=TASKS)
    expected = STUDY.edges
    expected[0, 0] = expected[10, 1] = np.nan
    np.testing.assert_allclose(connectomes.edges, expected, atol=1e-7)
    assert np.argwhere(~connectomes.present).tolist() == [[0, 0], [1, 0], [4, 1], [10, 1]]
    assert connectomes.motion[10, 1] == 0.5
    assert "Kept 1 scan whose motion is unknown." in run.notes
    if isinstance(source, np.ndarray):
        np.testing.assert_array_equal(source, STUDY.edges)


def test_motion_by_visit_fits_tasks_that_are_visits_and_motion_by_person_fits_every_scan():
    by_visit = pd.DataFrame({"subject": "01", "visit": [1.0, 2.0], "mean_fd": [0.1, 0.4]})
    for motion, expected in ((by_visit, [True, False]), (by_visit.drop(columns="visit")[1:], [False, False])):
        assert joined(STUDY.edges, STUDY.table, motion=motion, max_fd=0.2)[0].present[0].tolist() == expected


@pytest.mark.parametrize(
    ("motion", "message"),
    [
        (None, "needs each scan's motion"),
        (MOTION.assign(task=MOTION.task + "x"), "No row .* fits a scan"),
        (pd.concat([MOTION, MOTION[:1].assign(mean_fd=0.3)]), "second mean_fd"),
        (MOTION.assign(mean_fd=0.3), "leaves no scan"),
        (MOTION.drop(columns="mean_fd"), "no column 'mean_fd'"),
    ],
)
def test_motion_that_cannot_be_applied_is_explained(motion, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(npz(STUDY, tmp_path)[0], motion=motion, max_fd=0.2)
