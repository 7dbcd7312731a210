import numpy as np
import pytest

from nimiss.data.labels import match_labels, visit_key
from nimiss.data.visit_order import times_from_labels


def test_people_match_by_label():
    wanted = ["sub-01", "007", "7", "NDAR_INVAB12", " S9 ", 12.0, np.nan]
    assert match_labels(wanted, ["12", "s9", "sub-NDARINVAB12", "007", "01"]).tolist() == [4, 3, -1, 2, 1, 0, -1]


def test_visits_match_by_label():
    assert {visit_key(label) for label in ("ses-01", "01", 1, 1.0, "SES-1")} == {"1"}
    assert visit_key("ses-00A") != visit_key("ses-00M")


@pytest.mark.parametrize(
    "labels",
    [
        "-1 2 10",
        "ses-1 ses-2 ses-10",
        "ses-00S ses-00A ses-00M ses-01A ses-02A",
        "screener_arm_1 baseline_year_1_arm_1 6_month_follow_up_arm_1 1_year_follow_up_y_arm_1 18_month_follow_up",
        "sc bl m06 m12 m108",
        "pre mid post followup",
        "baseline wave2 wave10",
        "T1 T2 T10",
        "baseline week2 month1 1y",
        "2019-12-01 2020-01-15 2020-11-02",
    ],
)
def test_visits_sort_by_time(labels):
    assert (np.diff(times_from_labels(labels.split())) > 0).all()


@pytest.mark.parametrize("labels", ["spring autumn", "01/02/2020 02/01/2021", "week1 7days", "wave1 month6"])
def test_labels_that_do_not_say_give_no_order(labels):
    assert times_from_labels(labels.split()) is None
