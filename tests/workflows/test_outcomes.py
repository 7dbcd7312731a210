"""Outcomes from columns, arrays and connectomes line up with the table's rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nimiss.data.outcomes import Outcomes
from nimiss.errors import InputError
from nimiss.io import arrays
from tests.io.images import forms
from tests.io.images.forms import load

TABLE, VALUES = forms.study(people=4)
EDGES = np.random.default_rng(0).normal(size=(4, 3, 10)).astype("f4")  # people × waves × the edges of five nodes


def save_edges(path, edges=EDGES, people=("sub-p00", "sub-p01", "sub-p02", "sub-p03"), visits=("1", "2", "3")):
    np.savez(path, edges=edges, subject=np.array(people), task=np.array(visits))
    return path


def test_columns():
    table = pd.concat([TABLE, pd.DataFrame(VALUES[:, :3]).add_prefix("y")], axis=1)
    space, values, _ = load(table, outcomes="y*")
    assert space.names().tolist() == ["y0", "y1", "y2"]
    assert_array_equal(values, VALUES[:, :3])


@pytest.mark.parametrize("order", ["C", "F", "memory"])
def test_arrays_follow_where(order, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_ROWS_AT_ONCE", 5)
    np.save(tmp_path / "y.npy", np.asarray(VALUES, order=order.replace("memory", "C")))
    data = VALUES if order == "memory" else tmp_path / "y.npy"
    assert_array_equal(load(TABLE, data=data, where="wave > 1")[1], VALUES[TABLE.wave > 1])


def test_refused_values_become_missing_and_the_array_is_untouched():
    values = np.tile([1.0, np.inf, 0, 7], (12, 1))
    values.flags.writeable = False
    assert_array_equal(load(TABLE, data=values)[1][0], [1, np.nan, 0, 7])
    assert_array_equal(load(TABLE, data=values, bounds="0,5", zeros="missing")[1][0], [1, np.nan, np.nan, np.nan])
    assert_array_equal(load(TABLE, data=np.ma.masked_equal(values, 7))[1][0], [1, np.nan, 0, np.nan])


def test_an_array_with_its_mask_lies_in_the_masks_space():
    mask = np.arange(forms.SIZE) % 2
    space, _, _ = load(TABLE, data=VALUES[:, 1::2], mask=forms.nifti(mask))
    assert_array_equal(space.mask.ravel(), mask)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "No outcome is named"),
        ({"outcomes": "age", "data": VALUES}, "Both --outcomes and --data"),
        ({"outcomes": "group"}, "group holds text"),
        ({"data": VALUES.T}, "Transpose"),
        ({"data": VALUES[1:]}, "11 rows, but the table has 12"),
        ({"data": VALUES.astype(str)}, "no real numbers"),
        ({"data": "absent.npy"}, "does not exist"),
        ({"outcomes": "age", "mask": "mask.nii"}, "apply to images"),
        ({"data": VALUES, "mask": forms.nifti(np.arange(120))}, "mask has 119 voxels"),
    ],
)
def test_bad_sources(given, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, **given)


def test_a_truncated_or_pickled_npy_is_refused(tmp_path):
    np.save(tmp_path / "cut.npy", VALUES)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-100])
    np.save(tmp_path / "objects.npy", VALUES.astype(object))
    for name in ("cut.npy", "objects.npy"):
        with pytest.raises(InputError, match=f"{name} is not a whole"):
            load(TABLE, data=tmp_path / name)


def test_connectomes_are_joined_by_person_and_visit_in_any_order(tmp_path):
    path = save_edges(tmp_path / "c.npz", EDGES[::-1, ::-1][:3], ("p03", "p02", "p01"), ("ses-3", "ses-2", "ses-1"))
    rows = np.random.default_rng(0).permutation(12)[:11]
    space, values, run = load(TABLE.iloc[rows].reset_index(drop=True), data=path, visit="wave")
    assert_array_equal(values, np.where((rows < 3)[:, None], np.nan, EDGES.reshape(12, 10)[rows]))
    assert space.names([0, 9]).tolist() == ["1--2", "4--5"]
    assert "No connectome for" in " ".join(run.notes)


def test_connectomes_in_a_file_for_each_visit(tmp_path):
    files = [save_edges(tmp_path / f"{wave}.npz", EDGES[:, [wave - 1]], visits=[str(wave)]) for wave in (3, 1, 2)]
    assert_array_equal(load(TABLE, data=files, visit="wave")[1], EDGES.reshape(12, 10))
    with pytest.raises(InputError, match="Two --data files"):
        load(TABLE, data=[*files, files[0]], visit="wave")


def test_unlabelled_matrices_follow_the_rows():
    matrices = np.zeros((12, 5, 5), "f4")
    matrices[:, *np.triu_indices(5, 1)] = EDGES.reshape(12, 10)
    assert_array_equal(load(TABLE, data=matrices + matrices.swapaxes(1, 2))[1], EDGES.reshape(12, 10))


@pytest.mark.parametrize(
    ("table", "visit", "message"),
    [
        (TABLE, None, "--visit"),
        (TABLE.assign(wave=TABLE.wave - 1), "wave", "are not those of"),
        (TABLE.assign(wave=TABLE.wave.clip(1, 2)), "wave", "the same connectome"),
        (TABLE.assign(id="x" + TABLE.id), "wave", "No ID"),
    ],
)
def test_connectomes_that_cannot_be_joined(table, visit, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(table, data=save_edges(tmp_path / "c.npz"), visit=visit)


def test_a_chunk_travels_as_its_values_alone():
    chunk = Outcomes.from_array(VALUES).take(np.arange(12) > 3).chunks(7)[1]
    packed = pickle.dumps(chunk)
    assert len(packed) < 1000
    assert_array_equal(pickle.loads(packed).load(), VALUES[4:, 7:14])
