import numpy as np
import pandas as pd

from nimiss.sensitivity.unseen import plan_rows


def added_rows(table, seen, visits=3, groups=("id",)):
    table = table.astype({name: float if table[name].dtype.kind in "fi" else "category" for name in table})
    person, position = pd.factorize(table["id"])[0], table["wave"].to_numpy(float)
    rows = plan_rows(table, np.asarray(seen), person, position, visits, list(table), ["arm"], groups)
    added = rows.table[np.sum(seen) :]
    return added.sort_values(list(added)).reset_index(drop=True), rows


def cohort():
    """a and b are complete, c left after the first visit, and d missed the second."""
    return pd.DataFrame(
        {
            "id": list("aaabbbcdd"),
            "wave": [0, 1, 2, 0, 1, 2, 0, 0, 2],
            "arm": list("xxxyyyyxx"),
            "dose": [0, 5, 7, 0, 5, 7, 0, 0, 7],
            "arm_by_wave": [0, 0, 0, 0, 1, 2, 0, 0, 0],
            "age": [10, 11, 13, 20, 22, 24, 30, 40, 49],
            "scanner": list("ppqpqqqpq"),
        }
    )


def test_each_column_follows_the_first_rule_that_it_obeys():
    added, rows = added_rows(cohort(), [True] * 9)
    assert added.to_numpy().tolist() == [
        ["c", 1, "y", 5, 1, 31.5, "q"],
        ["c", 2, "y", 7, 2, 34, "q"],
        ["d", 1, "x", 5, 0, 41.5, "p"],
    ]
    assert rows.between == ["id", "arm"]
    assert "3 unseen visits got 3 built rows" in rows.account and "age advanced by the median step" in rows.account


def test_the_tables_own_rows_are_used_and_only_their_gaps_are_filled():
    own = pd.DataFrame({"id": ["c", "c", "e"], "wave": [1, 2, 0], "age": [33, np.nan, 5], "scanner": ["p", "new", "p"]})
    added, _ = added_rows(pd.concat([cohort(), own], ignore_index=True), [True] * 9 + [False] * 3)
    assert added[["id", "arm", "age", "scanner"]].to_numpy().tolist() == [
        ["c", "y", 33, "p"],
        ["c", "y", 34, "q"],
        ["d", "x", 42, "p"],
    ]


def test_an_unseen_visit_gets_every_condition_and_a_label_of_its_own():
    table = cohort()[["id", "wave"]].merge(pd.DataFrame({"cond": ["neg", "pos"]}), how="cross")
    table["scan"] = table["id"] + table["wave"].astype(str)
    table = table.drop(table.query("id == 'd' and wave == 0 and cond == 'pos'").index).reset_index(drop=True)
    added, _ = added_rows(table, [True] * len(table), groups=("id", "scan"))
    assert added["cond"].tolist() == ["neg", "pos"] * 3
    assert added["scan"].nunique() == 3 and not added["scan"].isin(table["scan"]).any()
    assert (added.groupby(["id", "wave"], observed=True)["scan"].nunique() == 1).all()


def test_a_failed_scan_that_was_repeated_adds_no_row():
    table = pd.concat([cohort(), cohort()[:1]], ignore_index=True)
    assert len(added_rows(table, [True] * 9 + [False])[0]) == 3
