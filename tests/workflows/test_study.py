import numpy as np
import pandas as pd
import pytest

from nimiss import InputError
from nimiss.options.study import ModelOptions
from nimiss.workflows.inputs.study import load_study
from nimiss.workflows.run import Run
from tests.missingness.studies import dropout_study, table_5_study


def load(table, formula="y ~ age + (1 | id)", **options):
    run = Run(ModelOptions(formula=formula, **options))
    with run.cleanup:
        return load_study(table, run.options, run), run


def complete_people(study):
    return study.table[study.used][study.complete][study.subject].nunique()


@pytest.mark.parametrize(
    ("options", "people"),
    [
        ({}, 30),
        ({"exclude": "mean_fd > 0.5"}, 22),
        ({"exclude": "mean_fd > 0.5", "complete": 2}, 22 + 10 + 7 + 2),
        ({"visits": "1,2"}, 30 + 16),
        ({"complete": 2, "min_gap": "age=4.5"}, 30 + 2),
    ],
)
def test_who_is_complete(options, people):
    study, _ = load(table_5_study(), visit="wave", **options)
    assert complete_people(study) == people
    assert study.used.sum() == (138 if "exclude" in options else 162)  # rows at unplanned visits stay


def test_a_complete_case_has_every_condition():
    table = table_5_study(("self", "other")).drop(index=1)
    assert complete_people(load(table, "y ~ age * cond + (1 | id)", visit="wave")[0]) == 29
    assert complete_people(load(table, "y ~ age * cond + (1 | id)", visit="wave", complete=3)[0]) == 30


def test_a_visit_counts_if_it_has_any_outcome():
    table = table_5_study().assign(z=lambda rows: rows["y"])
    table.loc[[0, 3], "y"] = table.loc[0, "z"] = np.nan
    assert complete_people(load(table, "~ age + (1 | id)", outcomes="y,z", visit="wave")[0]) == 29


def test_too_few_complete_cases_skip_that_analysis_with_the_patterns():
    study, run = load(table_5_study().iloc[27 * 3 :], visit="wave")
    assert study.complete is None
    assert "too few people (3)" in run.notes[-1]
    assert "100: 30, 110: 16" in run.notes[-1]


def test_someone_seen_after_the_last_planned_visit_did_not_drop_out():
    weeks = {"late": [0, 1, 8], "between": [0, 4], "left": [0, 1], "stayed": [0, 3, 6]}
    table = pd.DataFrame([(name, week) for name in weeks for week in weeks[name]], columns=["id", "age"])
    visits = load(table.assign(y=range(10)), visit="age", visits="0,1,3,6")[0].visits
    assert dict(zip(visits.people, visits.last_seen, strict=True)) == {"late": 3, "between": 2, "left": 1, "stayed": 3}
    assert visits.dropped_out.tolist() == [name in ("between", "left") for name in visits.people]


def test_visits_whose_labels_say_nothing_are_ordered_by_age_or_else_flagged():
    table = table_5_study().assign(wave=lambda rows: rows["wave"].map({1: "intake", 2: "booster", 3: "exit"}))
    study, run = load(table, visit="wave")
    assert (study.visits.planned, run.cautions) == (("intake", "booster", "exit"), [])
    _, run = load(table.drop(columns="age"), "y ~ 1 + (1 | id)", visit="wave")
    assert "--visits" in run.cautions[0]


def test_a_covariate_recorded_once_loses_whole_visits_unless_carried():
    table = dropout_study(gaps=0)
    once = table.assign(group=table["group"].where(table["wave"] == 1)).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=r"Every row of visit 2 lacks group.*--carry group"):
        load(once, "y ~ group + (1 | id)", visit="wave")
    study, _ = load(once, "y ~ group + (1 | id)", visit="wave", carry="group,age", where="wave > 1")
    expected = table.assign(age=table.groupby("id")["age"].transform("first")).loc[once.index].query("wave > 1")
    assert study.table["group"].tolist() == expected["group"].tolist()
    assert study.table["age"].tolist() == expected["age"].tolist()


@pytest.mark.parametrize(("lost", "cautions"), [(8, 0), (9, 1)])
def test_lost_covariates_are_counted_and_lead_above_five_percent(lost, cautions):
    table = table_5_study()
    table.loc[: lost - 1, "age"] = np.nan
    values = table[["y"]].to_numpy()
    study, run = load(table, "~ age + (1 | id)", data=values)
    assert any(f"Left out {lost} observations" in note for note in run.notes)
    assert len(run.cautions) == cautions
    np.testing.assert_array_equal(study.outcomes.read(0, 1), values[lost:])


def test_identical_rows_are_refused_unless_their_outcomes_differ():
    table = table_5_study().iloc[[*range(20), 4]]
    with pytest.raises(InputError, match="identical rows: 5, 21"):
        load(table)
    with pytest.raises(InputError, match="identical rows: 5, 21"):
        load(table, "~ age + (1 | id)", data=table[["y"]].to_numpy())
    assert load(table, "~ age + (1 | id)", data=np.arange(21.0))[0].used.all()


def test_the_subject_is_the_finest_grouping():
    table = dropout_study().rename(columns={"id": "child"})
    assert load(table, "y ~ age + (1 | site) + (1 | child)")[0].subject == "child"
    table["id"] = table.groupby("site")["child"].transform(lambda names: names.factorize()[0])
    study, _ = load(table, "y ~ age + (1 | site/id)")
    assert study.table[study.subject].nunique() == table["child"].nunique()


def test_one_person_under_two_spellings():
    table = table_5_study()
    table.loc[table["wave"] == 2, "id"] = table["id"].str.removeprefix("sub-")
    assert len(load(table, visit="wave")[0].visits.people) == 81


def test_reference_levels_in_any_case():
    study, _ = load(dropout_study(), "y ~ group + (1 | id)", reference="GROUP=Patient")
    assert study.model.design.names == ("(Intercept)", "groupcontrol")


def test_notes_name_no_participant():
    table = table_5_study().rename(columns={"id": "child"})
    table.loc[9, "age"] = np.nan
    _, run = load(table, "y ~ age + (1 | child)", visit="wave", where="child != 'sub-01'", exclude="child == 'sub-02'")
    assert "sub-0" not in " ".join(run.notes + run.cautions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"complete": 2}, "--visit is needed"),
        ({"visit": "wave", "complete": "most"}, "all, none or a number"),
        ({"visit": "wave", "complete": 4}, "more visits than the 3"),
        ({"visit": "wave", "min_gap": "30"}, "COL=VALUE"),
        ({"visit": "wave", "min_gap": "cond=1"}, "holds text"),
        ({"visit": "wav"}, "Did you mean 'wave'"),
        ({"reference": "cond"}, "COL=LEVEL"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        load(table_5_study(), **options)
