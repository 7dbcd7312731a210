import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure
from scipy.io import savemat

from nimiss.errors import InputError
from tests.io.connectomes.studies import load, make_study, mat5, mat73, npy_subjects_first, npz

STUDY = make_study()


@pytest.mark.parametrize("people", [1, 3, 12, 66])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_symmetry_tells_the_axis_of_people_even_in_a_cube(people, axes):
    study = make_study(max(people, 6))
    connectomes, _ = load(study.matrices(1)[:people, 1].transpose(axes))
    np.testing.assert_array_equal(connectomes.edges[:, 0], study.edges[:people, 1])


def test_the_table_tells_people_from_tasks_and_from_edges():
    tasks_first = STUDY.matrices(0).transpose(2, 3, 1, 0)
    np.testing.assert_array_equal(load(tasks_first, people=30)[0].edges, STUDY.edges)
    np.testing.assert_array_equal(load(STUDY.edges[:, 0].T, people=30)[0].edges, STUDY.edges[:, :1])


def test_three_people_with_three_tasks_are_not_matrices():
    edges = np.random.default_rng(0).normal(size=(3, 3, 45)).astype(np.float32)
    np.testing.assert_array_equal(load(edges)[0].edges, edges)


def test_a_length_that_is_both_a_square_and_a_triangle_is_told_by_symmetry():
    flat = make_study(6, 35).matrices(0)[:, 1].reshape(6, 1225)
    assert load(flat)[0].edges.shape == (6, 1, 35 * 34 // 2)
    assert load(make_study(6, 50).edges[:, 1])[0].edges.shape == (6, 1, 1225)


def test_axes_that_could_be_read_in_two_ways_are_refused():
    line = np.arange(1.0, 13.0)
    with pytest.raises(InputError, match="two ways"):
        load(np.einsum("i,j,k->ijk", line, line, line), people=12)


@pytest.mark.parametrize("spoil", [lambda m: m[7, 1, 2, 9] + 0.05, lambda m: np.nan])
def test_one_asymmetric_cell_is_named(spoil):
    matrices = STUDY.matrices(1)
    matrices[7, 1, 2, 9] = spoil(matrices)
    with pytest.raises(InputError, match="subject 8, task 2, is not symmetric: row 3, column 10"):
        load(matrices)


@pytest.mark.parametrize("matrices", [np.triu(STUDY.matrices(1)[6:, 0]), np.random.default_rng(0).random((24, 12, 12))])
def test_half_filled_and_directed_matrices_are_refused(matrices):
    with pytest.raises(InputError, match="not symmetric"):
        load(matrices, people=24)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_node_is_missing_where_only_its_row_is_blank(blank):
    matrices = STUDY.matrices(1)
    matrices[0, 0, 4] = blank
    assert np.isnan(load(matrices)[0].edges[0, 0]).sum() == 11


def test_a_single_zero_is_a_value_and_infinity_is_missing():
    edges = STUDY.edges.copy()
    edges[0, 0, [0, 20]] = 0
    edges[8, 1, 40] = np.inf
    connectomes, run = load(edges)
    assert connectomes.edges[0, 0, [0, 20]].tolist() == [0, 0]
    assert np.isnan(connectomes.edges[8, 1, 40]) and np.isinf(edges[8, 1, 40])
    assert any("infinite" in note for note in run.notes)


def test_a_float32_array_is_not_copied():
    edges = np.random.default_rng(0).standard_normal((200, 2, 4950), np.float32)
    edges[3, 1] = np.nan
    tracemalloc.start()
    connectomes, _ = load(edges)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(connectomes.edges, edges) and peak < edges.nbytes / 10


@pytest.mark.parametrize("discard", [True, False])
def test_nilearn_vectors_equal_its_matrices(discard):
    series = list(np.random.default_rng(0).normal(size=(5, 40, 9)))
    settings = {"kind": "correlation", "standardize": "zscore_sample"}
    vectors = ConnectivityMeasure(**settings, vectorize=True, discard_diagonal=discard).fit_transform(series)
    matrices = ConnectivityMeasure(**settings).fit_transform(series)
    np.testing.assert_allclose(load(vectors, triangle="lower")[0].edges, load(matrices)[0].edges, rtol=1e-6)
    if not discard:
        with pytest.raises(InputError, match="--triangle lower"):
            load(vectors)


def test_the_diagonal_of_an_upper_triangle_is_dropped():
    np.testing.assert_array_equal(load(STUDY.matrices(1)[:, :, *np.triu_indices(12)])[0].edges, STUDY.edges)


def test_a_data_frame_is_labelled_by_its_id_column():
    frame = pd.DataFrame(STUDY.edges[:, 0]).assign(subject=STUDY.subjects)
    connectomes, _ = load(frame)
    assert list(connectomes.subjects) == STUDY.subjects
    np.testing.assert_array_equal(connectomes.edges, STUDY.edges[:, :1])


def test_z_is_not_taken_twice():
    with pytest.raises(InputError, match="not raw correlations"):
        load(STUDY.edges * 3, fisher_z=True)


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"subject": STUDY.subjects[1:]}, {}, "29 subject labels for 30"),
        ({"subject": ["sub-02", *STUDY.subjects[1:]]}, {}, "repeated subject"),
        ({"subject": np.array(STUDY.subjects, object)}, {}, "pickle"),
        ({"task": ["a", "b"]}, {"tasks": "c"}, "no task 'c'"),
        ({}, {"session": "1"}, "no session"),
        ({}, {"variable": "egdes"}, "Did you mean 'edges'"),
        ({"edges": np.zeros((30, 2, 66))}, {}, "holds no scan"),
        ({"edges": np.array([{}], object)}, {}, "no plain array"),
    ],
)
def test_a_faulty_npz_is_explained(variables, options, message, tmp_path):
    np.savez(tmp_path / "a.npz", **{"edges": STUDY.edges, **variables})
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.npz", **options)


def test_several_arrays_need_a_choice(tmp_path):
    savemat(tmp_path / "a.mat", {"rest": STUDY.matrices(0), "task": STUDY.matrices(0)})
    with pytest.raises(InputError, match=r"rest, task.*--variable"):
        load(tmp_path / "a.mat")


def test_a_pickled_npy_is_not_read(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}], [{}, {}]]))
    with pytest.raises(InputError, match="pickles are not read"):
        load(tmp_path / "a.npy")


@pytest.mark.parametrize("form", [npz, npy_subjects_first, mat5, mat73])
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.6])
def test_a_file_cut_short_is_named(form, share, tmp_path):
    path, options = form(STUDY, tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        load(path, **options)


@pytest.mark.parametrize(
    "shape", [(100_000, 100, 499_500), (2_000_000, 1, 3_000_000), (2, 1, 20_000_000), (6000, 6000, 2)]
)
def test_sizes_past_the_limits_are_refused_from_the_header(shape, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("edges.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match="the limit is"):
        load(tmp_path / "a.npz")
    with pytest.raises(InputError, match="the limit is"):
        load(np.broadcast_to(np.float32(1), shape))
