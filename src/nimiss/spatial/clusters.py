"""Connected sets of outcomes beyond a threshold, each sign apart."""

from dataclasses import dataclass

import numpy as np

from nimiss.compiled import kernel
from nimiss.spatial.graph import Graph, connect

__all__ = ["Clusters", "Graph", "components", "connect", "find_clusters", "largest_masses"]


@dataclass(frozen=True)
class Clusters:
    """Largest mass first. Cluster c, counted from 1, is at position c - 1."""

    labels: np.ndarray  # outcomes; 0 outside every cluster
    sign: np.ndarray
    size: np.ndarray
    mass: np.ndarray  # the sum of |stat|
    peak: np.ndarray  # the outcome with the largest |stat|

    def __len__(self) -> int:
        return len(self.size)


def find_clusters(graph: Graph, stat: np.ndarray, threshold: float) -> Clusters:
    """The clusters of |stat| > threshold. A NaN is in none."""
    members = np.flatnonzero(np.abs(stat) > threshold)
    height = np.abs(stat[members]).astype(float)
    _, cluster = np.unique(components(graph, members, stat[members] < 0), return_inverse=True)
    size, mass = np.bincount(cluster), np.bincount(cluster, height)
    peak = members[np.lexsort((-height, cluster))[np.cumsum(size) - size]]
    order = np.lexsort((peak, -mass))
    labels = np.zeros(graph.size, np.int32)
    labels[members] = np.argsort(order)[cluster] + 1
    return Clusters(labels, np.where(stat[peak[order]] < 0, -1, 1), size[order], mass[order], peak[order])


def largest_masses(
    graph: Graph, n_maps: int, map_index: np.ndarray, outcome_index: np.ndarray, stat: np.ndarray
) -> np.ndarray:
    """The largest cluster mass of each map, from its entries beyond the threshold, in any order; 0 without any.

    With `stat` of ±1, that is the largest size.
    """
    map_index = np.asarray(map_index, np.int64)
    roots = components(graph, outcome_index, 2 * map_index + (stat < 0))
    largest = np.zeros(n_maps)
    np.maximum.at(largest, map_index, np.bincount(roots, np.abs(stat), minlength=len(roots)))
    return largest


def components(graph: Graph, members: np.ndarray, layer: np.ndarray | None = None) -> np.ndarray:
    """For each member, the position of one member that stands for all those connected to it in its layer."""
    layers = np.zeros(len(members), np.int64) if layer is None else np.ascontiguousarray(layer, np.int64)
    counts = np.bincount(layers)
    return _join(graph.starts, graph.links, graph.hubs, np.ascontiguousarray(members, np.int64), layers, counts)


@kernel
def _join(
    starts: np.ndarray, links: np.ndarray, hubs: int, members: np.ndarray, layers: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Union-find, a layer at a time, on the members sorted by layer so that each layer's work stays in cache."""
    size, total = len(starts) - 1, len(members)
    ends = np.zeros(len(counts) + 1, np.int64)
    for layer in range(1, len(counts)):
        ends[layer + 1] = ends[layer] + counts[layer - 1]
    given, outcome, parent = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.int64)
    for entry in range(total):
        slot = ends[layers[entry] + 1]
        ends[layers[entry] + 1] += 1
        given[slot], outcome[slot], parent[slot] = entry, members[entry], slot

    holder = np.zeros(size + hubs, np.int64)  # 1 + the slot at each outcome and hub; earlier layers' lie below `begin`
    roots = np.empty(total, np.int64)
    for layer in range(len(counts)):
        begin, end = ends[layer], ends[layer + 1]
        for slot in range(begin, end):
            holder[outcome[slot]] = slot + 1
        for slot in range(begin, end):
            for link in range(starts[outcome[slot]], starts[outcome[slot] + 1]):
                other = holder[links[link]] - 1
                if other >= begin:
                    first, second = _root(parent, slot), _root(parent, other)
                    parent[max(first, second)] = min(first, second)
                elif links[link] >= size:
                    holder[links[link]] = slot + 1
        for slot in range(begin, end):
            roots[given[slot]] = given[_root(parent, slot)]
    return roots


@kernel
def _root(parent: np.ndarray, slot: int) -> int:
    while parent[slot] != slot:
        parent[slot] = parent[parent[slot]]
        slot = parent[slot]
    return slot
