import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from nimiss.data.space import Cifti, Edges, Grid, Labels, Mesh
from nimiss.spatial.clusters import connect, find_clusters, largest_masses
from tests.io.images import forms


def as_sets(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in np.unique(labels[labels > 0])}


def textbook(touch, stat, threshold):
    """Clusters from a dense matrix of who touches whom."""
    side = np.sign(stat) * (np.abs(stat) > threshold)
    _, labels = connected_components(touch & (side[:, None] == side), directed=False)
    return as_sets((labels + 1) * (side != 0))


@pytest.mark.parametrize(("connectivity", "rank"), [("faces", 1), ("edges", 2), ("corners", 3)])
def test_volumes_agree_with_scipy(connectivity, rank):
    rng = np.random.default_rng(rank)
    grid = Grid(rng.random((9, 8, 7)) < 0.8, np.eye(4))
    stat = rng.normal(size=grid.size)
    stat[::17] = np.nan
    clusters = find_clusters(connect(grid, connectivity), stat, 1.1)
    structure = ndimage.generate_binary_structure(3, rank)
    sides = [ndimage.label(sign * grid.unmask(stat) > 1.1, structure)[0][grid.mask] for sign in (1, -1)]
    assert as_sets(clusters.labels) == as_sets(sides[0]) | as_sets(sides[1])
    for number in range(len(clusters)):
        inside = stat[clusters.labels == number + 1]
        assert (clusters.size[number], clusters.sign[number]) == (len(inside), np.sign(inside[0]))
        assert clusters.mass[number] == pytest.approx(np.abs(inside).sum())
        assert stat[clusters.peak[number]] == inside[np.abs(inside).argmax()]
    assert (np.diff(clusters.mass) <= 0).all()


def test_edges_join_through_shared_nodes():
    edges = Edges(tuple("abcdefghijklmnopqrstuvwxyz"))
    stat = np.random.default_rng(0).normal(size=edges.size)
    ends = np.column_stack(edges.ends())
    touch = (ends[:, None, :, None] == ends[None, :, None, :]).any(axis=(2, 3))
    assert as_sets(find_clusters(connect(edges), stat, 1.7).labels) == textbook(touch, stat, 1.7)


def test_vertices_join_along_triangles_within_one_surface():
    rng = np.random.default_rng(0)
    sheet = forms.sheet()
    mesh = Mesh(rng.random(240) < 0.9, (sheet, sheet))
    touch = np.zeros((240, 240), bool)
    for face in np.r_[sheet.faces, sheet.faces + 120]:
        touch[np.ix_(face, face)] = True
    stat = rng.normal(size=mesh.size)
    expected = textbook(touch[np.ix_(mesh.mask, mesh.mask)], stat, 0.5)
    assert as_sets(find_clusters(connect(mesh), stat, 0.5).labels) == expected


def test_each_cifti_structure_stands_apart():
    axis, sheet = forms.brain_models(), forms.sheet(10, 5)
    space = Cifti(np.ones(120, bool), axis, dict.fromkeys(axis.nvertices, sheet))
    assert find_clusters(connect(space), np.ones(120), 0.5).size.tolist() == [45, 45, 30]


def test_some_spaces_have_no_neighbours():
    mask = np.ones(120, bool)
    assert [connect(space) for space in (Labels(("a",)), Mesh(mask), Cifti(mask, forms.brain_models()))] == [None] * 3


@pytest.mark.parametrize("space", [Grid(np.ones((6, 5, 4), bool), np.eye(4)), Edges(tuple("abcdefghijklmnop"))])
def test_largest_masses_of_many_maps_in_any_order(space):
    rng = np.random.default_rng(0)
    graph, stats = connect(space), rng.normal(size=(30, 120))
    stats[[0, 29]] = 0
    maps, outcomes = rng.permutation(np.argwhere(np.abs(stats) > 1.3)).T
    expected = [find_clusters(graph, stat, 1.3).mass.max(initial=0) for stat in stats]
    assert_allclose(largest_masses(graph, 30, maps, outcomes, stats[maps, outcomes]), expected)
    assert_array_equal(largest_masses(graph, 2, maps[:0], outcomes[:0], np.empty(0)), [0, 0])
