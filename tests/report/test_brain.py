import nibabel as nib
import numpy as np
import pytest

from nimiss.data.space import Cifti, Edges, Grid, Labels, Mesh, Surface
from nimiss.report.brain.plots import map_plot
from nimiss.report.brain.views import lies_on_template, views_of
from nimiss.report.html import draw
from tests.io.images import forms

ALL = np.ones(120, bool)
SPACES = {
    "volume": Grid(ALL.reshape(forms.SHAPE), forms.AFFINE),
    "one voxel": Grid(np.ones((1, 1, 1), bool), np.eye(4)),
    "mesh": Mesh(ALL, (forms.sheet(),)),
    "vertices alone": Mesh(ALL),
    "cifti": Cifti(ALL, forms.brain_models(), dict.fromkeys(forms.brain_models().nvertices, forms.sheet(10, 5))),
    "edges": Edges(tuple("abcd")),
    "parcels": Labels(tuple(f"{number}$th" for number in range(90))),
    "tract": Labels(tuple(f"cca_{number}" for number in range(30))),
}


@pytest.mark.parametrize("name", SPACES)
def test_every_space_is_drawn_with_its_label_even_without_any_value(name):
    space = SPACES[name]
    for values in (np.linspace(-1, 2, space.size), np.full(space.size, np.nan)):
        figure = draw(map_plot(space, values, "x", "", "the label", highlight=values > 1))
        assert "the label" in [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]


@pytest.mark.parametrize("axes", ["RAS", "LPS", "SLA"])
def test_slices_meet_the_mark_with_right_on_the_right_and_front_on_top(axes):
    volume = np.zeros((20, 20, 20), "u1")
    volume[17, 16, 3] = 1  # right, in front and low
    turn = nib.orientations.ornt_transform(nib.io_orientation(np.eye(4)), nib.orientations.axcodes2ornt(axes))
    stored = nib.Nifti1Image(volume, np.eye(4)).as_reoriented(turn)
    marked = np.asarray(stored.dataobj).ravel() > 0
    found = {}
    for row in views_of(Grid(np.ones(volume.shape, bool), stored.affine), marked):
        for view in (view for view in row if (view.outcome == marked.argmax()).any()):
            down, across = np.argwhere(view.outcome == marked.argmax()).mean(axis=0) / view.outcome.shape
            found[view.title] = ("top" if down < 0.5 else "bottom", "left" if across < 0.5 else "right")
    assert found == {"z = 3": ("top", "right"), "y = 16": ("bottom", "right"), "x = 17": ("bottom", "right")}


def test_a_surface_hides_what_lies_behind_it():
    sheet = forms.sheet()
    two = Surface(
        np.r_[sheet.coordinates, sheet.coordinates + np.array([5, 0, 0])], np.r_[sheet.faces, sheet.faces + 120]
    )
    ((left, right, _),) = views_of(Mesh(np.ones(240, bool), (two,)), None)
    assert set(left.outcome.ravel()) == set(range(120))
    assert set(right.outcome.ravel()) == set(range(120, 240))
    assert (left.outcome[0, 0], right.outcome[0, 0]) == (119, 230)  # the front is at the left, then at the right


def test_the_template_lies_only_under_a_mask_in_its_brain():
    def cube(corner, template):
        return Grid(np.ones((5, 5, 5), bool), nib.affines.from_matvec(4 * np.eye(3), corner), template=template)

    assert lies_on_template(cube([20, -20, 10], 4))
    assert not lies_on_template(cube([100, -20, 10], 4))
    assert not lies_on_template(cube([20, -20, 10], 2))
