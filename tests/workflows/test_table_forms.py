"""One study, saved in every form of table, gives one answer."""

import csv

import numpy as np
import pandas as pd
import pytest

import nimiss
from nimiss import InputError
from tests.missingness.studies import dropout_study

PARCELS = ["lh_G&S_cingul-Ant_thickness", "rh_insula_thickness"]
STUDY = dropout_study(people=60).drop(columns=["siblings", "site"]).rename(columns={"y": PARCELS[0]})
STUDY["group"] = STUDY["group"].replace("control", "contrôle")
STUDY[PARCELS[1]] = (STUDY[PARCELS[0]] + np.sin(STUDY["age"] * 99)).round(4).mask(STUDY.index % 9 == 0)
DESIGN = STUDY.drop(columns=PARCELS)
SCANS = STUDY["id"] + "_ses-0" + STUDY["wave"].astype(str)
EVENTS = ["baseline_year_1_arm_1", "6_month_follow_up_arm_1", "1_year_follow_up_y_arm_1", "2_year_follow_up_y_arm_1"]


def text(folder, table=STUDY, name="study.txt", **dialect):
    table.to_csv(folder / name, **{"index": False, **dialect})
    return folder / name


def aparc_tables(folder, ids):
    paths = []
    for parcel in PARCELS:
        side = parcel[:2]
        columns = {f"{side}.aparc.thickness": ids, parcel: STUDY[parcel].fillna(0.0)}
        table = pd.DataFrame(columns | {f"{side}_MeanThickness_thickness": 2.5, "eTIV": 1.5e6})
        paths.append(text(folder, table[::-1], f"{side}.tsv", sep="\t"))
    return paths


def excel(folder):
    with pd.ExcelWriter(folder / "study.xlsx") as book:
        pd.DataFrame([["Our study"]]).to_excel(book, header=False, index=False)
        STUDY.to_excel(book, startrow=2, index=False)
    return folder / "study.xlsx", {}


def afni(folder):
    path = text(folder, STUDY.rename(columns={"id": "Subj"}), sep=" ", na_rep="NA")
    path.write_text(path.read_text().replace("\n", "  \\\n"))
    return path, {"subject": "Subj"}


def qdec(folder):
    table = DESIGN.rename(columns={"id": "fsid-base"})
    table.insert(0, "fsid", [f"scan{number}" for number in range(len(table))])
    data = aparc_tables(folder, table["fsid"] + ".long." + table["fsid-base"])
    return text(folder, table, sep=" "), {"subject": "fsid-base", "data": data, "outcomes": ()}


def bids(folder):
    table = STUDY.assign(wave="ses-0" + STUDY["wave"].astype(str))
    table = table.rename(columns={"id": "participant_id", "wave": "session_id"})
    return text(folder, table, sep="\t", na_rep="n/a"), {"subject": "participant_id", "visit": "session_id"}


def abcd(folder):
    table = STUDY.assign(wave=np.array(EVENTS)[STUDY["wave"] - 1]).fillna(999)
    table = table.rename(columns={"id": "src_subject_id", "wave": "eventname"})
    data = text(folder, table[["src_subject_id", "eventname", *PARCELS]][::-1], "mri.csv")
    options = {"subject": "src_subject_id", "visit": "eventname", "data": data, "na_values": "?h_*=777,999"}
    return text(folder, table.drop(columns=PARCELS)), options


FORMS = {
    "csv": lambda folder: (text(folder), {}),
    "semicolons": lambda folder: (text(folder, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"), {}),
    "unicode text": lambda folder: (text(folder, sep="\t", encoding="utf-16"), {}),
    "capitals": lambda folder: (text(folder, STUDY.rename(columns=str.upper)), {"outcomes": PARCELS}),
    "write.csv": lambda folder: (text(folder, index=True, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC), {}),
    "write.table": lambda folder: (text(folder, index=True, index_label=False, sep=" ", na_rep="NA"), {}),
    "freesurfer": lambda folder: (text(folder, DESIGN), {"data": aparc_tables(folder, SCANS)}),
    "a file a wave": lambda folder: (DESIGN, {"data": [rows for _, rows in STUDY.groupby("wave")]}),
    "participants": lambda folder: (STUDY.drop(columns="group"), {"data": STUDY[["id", "group"]].drop_duplicates()}),
    **{form.__name__: form for form in (excel, afni, qdec, bids, abcd)},
}


def answers(source, subject="id", **options):
    options = {"visit": "wave", "outcomes": "?h_*", "jobs": 1} | options
    fit = nimiss.fit_lme(source, formula=f"~ age + group + (1 | `{subject}`)", **options)
    return fit.fixed, nimiss.describe_missing(source, covariates="group", **options).patterns


@pytest.fixture(scope="module")
def expected():
    return answers(STUDY)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_answer(tmp_path, expected, form):
    source, options = FORMS[form](tmp_path)
    for found, wanted in zip(answers(source, **options), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_unmatched_rows_are_counted_and_listed():
    data = pd.concat([STUDY.iloc[2:], STUDY.iloc[:1].assign(id="stranger")])
    result = nimiss.describe_missing(DESIGN, data=data, outcomes=PARCELS)
    assert result.people["subject"].tolist() == [STUDY["id"][0], "stranger"]
    assert "2 rows of the table had no match in a --data table." in result.findings.notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (STUDY.iloc[[0, 1, 2, 1]], "the same id and wave: rows 2, 4"),
        (STUDY.drop(columns="wave"), "rows with the same id"),
        (STUDY[["id", *PARCELS]].drop_duplicates("id"), "would stand for several rows"),
        (STUDY.assign(id=STUDY["id"] + "x"), "Spell people and visits alike"),
        (STUDY[PARCELS].iloc[1:], "no column 'id' to match people by"),
        ([STUDY, STUDY.assign(**{PARCELS[1]: 1.0})], "they differ"),
    ],
)
def test_a_join_that_could_mislead_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        nimiss.describe_missing(DESIGN, data=data, outcomes=PARCELS)
