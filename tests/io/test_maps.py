import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nimiss.data.findings import Findings, Map
from nimiss.data.space import Grid
from nimiss.io.maps import write_maps
from tests.io.images import forms

TABLE, VALUES = forms.study(people=4)
ENDINGS = {
    "scaled int16": ".nii.gz",
    "BRIK": ".nii.gz",
    "mgz": ".mgz",
    "mgh surface": ".mgh",
    "gifti": ".func.gii",
    "dscalar": ".dscalar.nii",
    "pscalar": ".pscalar.nii",
}


def written(space, maps, folder):
    return write_maps(Findings("lme", [], {}, space=space, maps=maps), folder, jobs=2)


def opened(path):
    return nib.MGHImage.from_bytes(path.read_bytes()) if path.suffix == ".mgh" else nib.load(path)


@pytest.mark.parametrize("form", ENDINGS)
def test_a_map_is_in_the_inputs_format_and_space_with_nan_for_no_fit(form, tmp_path):
    values = VALUES.copy()
    values[:, 0] = np.nan  # outside the default mask
    space, _, _ = forms.load(TABLE, data=tmp_path / forms.FORMS[form](tmp_path / "all", values), zeros="missing")
    result = np.r_[np.nan, np.nan, np.arange(118) + 0.5]
    (name,) = written(space, [Map("available", "age:group", "t", lambda: result[1:])], tmp_path / "maps").file
    assert name == "analysis-available_contrast-agegroup_stat-t_statmap" + ENDINGS[form]
    image = opened(tmp_path / "maps" / name)
    assert_array_equal(np.ravel(image.agg_data() if form == "gifti" else image.get_fdata()), result)
    if isinstance(space, Grid):
        assert_allclose(image.affine, forms.AFFINE, atol=1e-5)
    if form == "BRIK":
        assert image.header.get_value_label("sform_code") == "mni"
    if form == "gifti":
        assert image.meta["AnatomicalStructurePrimary"] == "CortexLeft"
    if form == "dscalar":
        assert image.header.get_axis(1) == forms.brain_models()


def test_terms_that_differ_only_in_signs_get_their_own_files_and_a_tiny_p_is_not_0(tmp_path):
    space = Grid(np.ones((2, 1, 1), bool), np.eye(4))
    maps = [Map("available", term, "p", lambda: np.array([1e-300, np.nan])) for term in ("a:b", "ab", "../AB", None)]
    index = written(space, maps, tmp_path)
    assert len({name.casefold() for name in index.file}) == len(list(tmp_path.iterdir())) == 4
    assert 0 < nib.load(tmp_path / index.file[0]).get_fdata().flat[0] < 1e-37
