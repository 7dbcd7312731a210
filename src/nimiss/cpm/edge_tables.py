"""Which edges predict: as a list, summed by node and network, and as matrices for viewers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nimiss.cpm.results import EdgeUse, Validation
from nimiss.data.space import Edges

CONSENSUS = 0.5  # the share of folds that puts an edge into a viewer's matrix


def edge_table(validation: Validation, edge_count: int, nodes: Edges | None) -> pd.DataFrame:
    """Where the edges fit no atlas, `node1` is the edge's number."""
    if nodes is None:
        first, second = np.arange(1, edge_count + 1).astype(str).astype(object), np.full(edge_count, None)
    else:
        first, second = (np.array(nodes.node_names, dtype=object)[end] for end in nodes.ends())
    tasks, frames = np.array(validation.plan.tasks, dtype=object), []
    for method, use in validation.edges.items():
        order = np.lexsort((-np.abs(use.weight), -use.share))
        task, edge = np.divmod(use.features[order], edge_count)
        columns = {"task": tasks[task], "node1": first[edge], "node2": second[edge]}
        columns |= {"share": use.share[order], "weight": use.weight[order].astype(np.float32)}
        frames.append(pd.DataFrame(validation.key(method) | columns))
    return pd.concat(frames, ignore_index=True)


def node_table(validation: Validation, nodes: Edges) -> pd.DataFrame:
    """For each node, how many of its edges a fold selects on average, by the sign of their weight."""
    frames, ends = [], nodes.ends()
    for key, edge, sides in _by_task(validation, nodes.size):
        sums = {
            name: sum(np.bincount(end[edge], share, len(nodes.node_names)) for end in ends)
            for name, share in sides.items()
        }
        frames.append(pd.DataFrame(key | {"node": nodes.node_names} | sums))
    return pd.concat(frames, ignore_index=True)


def network_table(validation: Validation, nodes: Edges) -> pd.DataFrame:
    """The same for each pair of networks."""
    codes, names = pd.factorize(np.array(nodes.networks, dtype=object))
    low, high = np.sort(codes[np.array(nodes.ends())], axis=0)
    pair_of_edge, (first, second) = low * len(names) + high, np.triu_indices(len(names))
    frames = []
    for key, edge, sides in _by_task(validation, nodes.size):
        sums = {
            name: np.bincount(pair_of_edge[edge], share, len(names) ** 2)[first * len(names) + second]
            for name, share in sides.items()
        }
        frames.append(pd.DataFrame(key | {"network1": names[first], "network2": names[second]} | sums))
    return pd.concat(frames, ignore_index=True)


def viewer_matrices(use: EdgeUse, task: int, nodes: Edges, signed: bool) -> dict[str, np.ndarray]:
    """Symmetric 0/1 matrices of a task's edges that most folds select."""
    tasks, edge = np.divmod(use.features, nodes.size)
    kept = (tasks == task) & (use.share >= CONSENSUS)
    sides = {"positive": kept & (use.weight > 0), "negative": kept & (use.weight < 0)} if signed else {"selected": kept}
    first, second = nodes.ends()
    matrices = {name: np.zeros((len(nodes.node_names),) * 2, np.int8) for name in sides}
    for name, side in sides.items():
        matrices[name][first[edge[side]], second[edge[side]]] = matrices[name][
            second[edge[side]], first[edge[side]]
        ] = 1
    return matrices


def _by_task(validation: Validation, edge_count: int) -> Iterator[tuple[dict, np.ndarray, dict[str, np.ndarray]]]:
    for method, use in validation.edges.items():
        tasks, edge = np.divmod(use.features, edge_count)
        for task, name in enumerate(validation.plan.tasks):
            if validation.plan.baselines.get(method.imputer) in (None, task):
                share, weight = use.share[tasks == task], use.weight[tasks == task]
                sides = {"positive": share * (weight > 0), "negative": share * (weight < 0)}
                yield validation.key(method) | {"task": name}, edge[tasks == task], sides
