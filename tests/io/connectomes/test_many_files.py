import numpy as np
import pandas as pd
import pytest

from nimiss.errors import InputError
from nimiss.workflows.inputs.connectomes import is_connectome_source, load_sessions
from tests.io.connectomes.studies import bioimage_suite, load, make_study, manifest, save_pconn, save_relmat

STUDY = make_study(8)
Z, EDGES = STUDY.matrices(np.inf)[:, 1], STUDY.edges[:, 1]


def write_run(folder, entities, matrix, mean_fd=None, atlas="Gordon", nodes=STUDY.nodes):
    stem = folder / entities.split("_")[0] / "func" / f"{entities}_space-fsLR"
    save_relmat(stem.with_name(f"{stem.name}_seg-{atlas}_stat-pearsoncorrelation_relmat.tsv"), matrix, nodes)
    if mean_fd is not None:
        qc = f"sub\tmean_fd\tmean_fd_post_censoring\n01\t{mean_fd}\t0.01\n"
        stem.with_name(f"{stem.name}_den-91k_desc-linc_qc.tsv").write_text(qc)
    return stem


def test_xcpd_runs_are_screened_for_motion_and_then_averaged_as_z(tmp_path):
    write_run(tmp_path, "sub-01_task-rest_dir-AP_run-1", Z[0], 0.1)
    write_run(tmp_path, "sub-01_task-rest_dir-PA_run-1", Z[3], 0.2)  # lacks a node
    write_run(tmp_path, "sub-01_task-rest_dir-PA_run-2", Z[1], 0.5)
    write_run(tmp_path, "sub-01_task-rest", Z[2])  # concatenated
    write_run(tmp_path, "sub-02_task-rest", Z[5], 0.4)
    stem = write_run(tmp_path, "sub-03_task-rest", Z[6], "n/a")
    save_pconn(
        stem.with_name(f"{stem.name}_seg-Gordon_den-91k_stat-pearsoncorrelation_boldmap.pconn.nii"), Z[6], STUDY.nodes
    )
    save_relmat(
        stem.with_name(f"{stem.name}_seg-Gordon_stat-pearsoncorrelation_desc-26volumes_relmat.tsv"), Z[7], STUDY.nodes
    )
    connectomes, run = load(tmp_path, max_fd=0.3)
    expected = [np.nanmean(EDGES[[0, 3]], axis=0), np.full(66, np.nan), EDGES[6]]
    np.testing.assert_allclose(connectomes.edges[:, 0], expected, atol=1e-6)
    np.testing.assert_allclose(connectomes.motion[:, 0], [0.15, 0.4, np.nan])
    assert "Left out 2 of 5 runs for a mean displacement above 0.3 mm." in run.notes
    assert "Kept 1 run whose motion is unknown." in run.notes


def test_older_xcpd_motion_files_are_read(tmp_path):
    stem = write_run(tmp_path, "sub-01_task-rest", Z[0])
    stem.with_name(f"{stem.name}_desc-linc_qc.csv").write_text("sub,meanFD\n01,0.25\n")
    assert load(tmp_path)[0].motion.tolist() == [[0.25]]


def test_an_atlas_must_be_chosen_among_several(tmp_path):
    write_run(tmp_path, "sub-01_task-rest", Z[0])
    write_run(tmp_path, "sub-01_task-rest", Z[1], atlas="Glasser")
    with pytest.raises(InputError, match=r"Glasser, Gordon.*--atlas"):
        load(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'Glasser'"):
        load(tmp_path, atlas="Glaser")
    np.testing.assert_allclose(load(tmp_path, atlas="glasser")[0].edges[0, 0], EDGES[1], atol=1e-6)


def test_sessions_are_never_averaged_and_are_visits_for_mixed_models(tmp_path):
    for number, entities in enumerate(["sub-01_ses-2_task-rest", "sub-01_ses-10_task-rest", "sub-02_ses-2_task-nback"]):
        write_run(tmp_path, entities, Z[number])
    with pytest.raises(InputError, match=r"several sessions: 2, 10.*--session"):
        load(tmp_path)
    with pytest.raises(InputError, match=r"several tasks.*--tasks"):
        load(tmp_path, loader=load_sessions)
    one, _ = load(tmp_path, session="ses-02")
    assert one.tasks == ("nback", "rest") and one.present.tolist() == [[False, True], [True, False]]
    visits, _ = load(tmp_path, loader=load_sessions, tasks="rest")
    assert visits.tasks == ("2", "10")
    np.testing.assert_allclose(visits.edges[0], EDGES[:2], atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "nodes", "message"),
    [(Z[1][1:, 1:], STUDY.nodes[1:], "sub-02.* has 11 nodes, but"), (Z[1], STUDY.nodes[::-1], "sub-02.* has the node")],
)
def test_a_file_of_another_atlas_is_named(matrix, nodes, message, tmp_path):
    write_run(tmp_path, "sub-01_task-rest", Z[0])
    write_run(tmp_path, "sub-02_task-rest", matrix, nodes=nodes)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_a_name_that_splits_in_two_ways_needs_the_tasks(tmp_path):
    np.savetxt(tmp_path / "A_1_rest_LR.txt", Z[0])
    pattern = str(tmp_path / "{subject}_{task}.txt")
    with pytest.raises(InputError, match="two ways"):
        load(pattern)
    assert load(pattern, tasks="rest_LR")[0].subjects == ("A_1",)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{subject}_*.txt", "two ways"),
        ("{subject}_*_matrix.txt", "are the same scan"),
        ("{subj}_{task}_matrix.txt", "Did you mean '{subject}'"),
        ("{subject}_{task}.csv", "No file fits"),
        ("*.txt", "does not say whose"),
        ("", "holds no matrices of XCP-D or CONN"),
    ],
)
def test_a_faulty_pattern_is_explained(pattern, message, tmp_path):
    bioimage_suite(STUDY, tmp_path)
    with pytest.raises(InputError, match=message):
        load(str(tmp_path / pattern))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.replace({"0.txt": "x.txt", "1.npy": "y.npy"}), r"2 files that cannot.*y\.npy.*x\.txt"),
        (lambda rows: rows.replace({"0.txt": "1.npy"}), r"1\.npy again"),
        (lambda rows: rows.assign(Task="rest"), "are the same scan"),
        (lambda rows: rows.drop(columns="Subject"), "no column 'subject'"),
        (lambda rows: rows.assign(mean_fd=-1), "negative mean_fd"),
    ],
)
def test_a_faulty_manifest_is_explained(spoil, message, tmp_path):
    path, _ = manifest(STUDY, tmp_path)
    spoil(pd.read_csv(path)).to_csv(path, index=False)
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_manifest_in_a_workbook_brings_its_own_motion(tmp_path):
    path, _ = manifest(STUDY, tmp_path)
    rows = pd.read_csv(path)
    rows["Mean FD"] = np.where((rows.Subject == "sub-07") & (rows.Task == "rest"), 0.31, 0.3)
    rows.to_excel(tmp_path / "scans.xlsx", index=False, startrow=2)
    assert np.argwhere(~load(tmp_path / "scans.xlsx", max_fd=0.3)[0].present).tolist() == [[1, 0], [4, 1], [6, 1]]


def test_a_manifest_is_told_from_a_table_of_outcomes(tmp_path):
    path, _ = manifest(STUDY, tmp_path)
    STUDY.table.to_csv(tmp_path / "table.csv")
    assert is_connectome_source(path) and not is_connectome_source(tmp_path / "table.csv")
