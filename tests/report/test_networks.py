import numpy as np
import pytest

from nimiss.data.space import Edges
from nimiss.report.brain.networks import MOST_LINES, connectome_plot, matrix_plot
from nimiss.report.html import draw

EDGES = Edges(tuple("wxyz"), tuple("abab"), np.arange(12.0).reshape(4, 3))


def test_the_matrix_is_sorted_by_network_and_averaged_over_known_edges():
    values = np.array([1, 2, 3, 4, -5, np.nan])  # wx, wy, wz, xy, xz, yz
    by_node, by_network = draw(matrix_plot(EDGES, values, "m", "", "t")).axes[:2]
    np.testing.assert_array_equal(by_node.images[0].get_array().filled(np.nan)[0], [np.nan, 2, 1, 3])
    np.testing.assert_allclose(by_network.images[0].get_array(), [[2, 8 / 3], [8 / 3, -5]])


def test_one_edge_of_a_large_atlas_stays_visible():
    edges = Edges(tuple(map(str, range(1100))))
    values = np.full(edges.size, 0.1)
    values[12_345] = -7
    assert draw(matrix_plot(edges, values, "m", "", "t")).axes[0].images[0].get_array().min() == -7


@pytest.mark.parametrize(("filled", "lines"), [(0, 0), (20, 20), (435, MOST_LINES)])
def test_only_the_strongest_edges_are_drawn(filled, lines):
    values = np.where(np.arange(435) < filled, np.arange(435) + 1.0, np.nan)
    plot = connectome_plot(Edges(tuple(map(str, range(30)))), values, "c", "", "t")
    assert len(draw(plot).axes[0].collections[0].get_paths()) == lines
    assert ("strongest" in plot.caption) == (filled > lines)
