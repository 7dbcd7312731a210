"""Which edges predict: by task, by node and by network."""

import numpy as np
import pandas as pd

from nimiss.cpm.details import CpmDetails
from nimiss.data.space import Edges
from nimiss.report.brain.networks import connectome_plot, matrix_plot
from nimiss.report.cpm.view import TargetView, method_name
from nimiss.report.page import Block, Table

_MOST_ROWS = 10
_STABLE = 0.9  # of the folds


def edge_blocks(view: TargetView) -> list[Block]:
    details: CpmDetails = view.findings.details
    target = view.target
    if not target.share.any():
        return [f"No edge was selected for {target.name} in any fold."]
    blocks: list[Block] = [_introduction(view)]
    signed = len(target.classes) <= 2
    sides = {"Positive": target.weight > 0, "Negative": target.weight < 0} if signed else {"Edges": target.share > 0}
    shares = {side: target.share * chosen for side, chosen in sides.items()}
    by_task = {
        "Task": details.tasks,
        **{side: share.sum(axis=1).astype(float).round(1) for side, share in shares.items()},
        f"In at least {_STABLE:.0%} of folds": (target.share >= _STABLE - 1e-6).sum(axis=1),
    }
    blocks.append(Table(f"Edges selected in an average fold, of {details.edge_count:,} a task.", pd.DataFrame(by_task)))
    if details.nodes is None:
        return blocks
    weight = target.weight.sum(axis=0)
    label = "Weight" if len(details.tasks) == 1 else "Weight, summed over tasks"
    caption = f"Each edge's weight for {target.name}, averaged over folds."
    if target is details.targets[0]:  # its many lines make it the largest figure of the report
        blocks.append(connectome_plot(details.nodes, weight, f"connectome{view.suffix}", caption, label))
    blocks.append(matrix_plot(details.nodes, weight, f"edge-matrix{view.suffix}", caption, label))
    if target.lead.select == "none":  # every edge is selected, so counts say nothing
        return [*blocks, *_tables(details.nodes, {"Absolute weight": np.abs(target.weight).sum(axis=0)}, "weight")]
    return [*blocks, *_tables(details.nodes, {side: share.sum(axis=0) for side, share in shares.items()}, "edges")]


def _introduction(view: TargetView) -> str:
    target = view.target
    text = f"These are the edges of {method_name(target.lead)}. "
    if len(target.classes) == 2:
        text += f"A positive weight speaks for {target.classes[1]}, a negative one for {target.classes[0]}. "
    elif not target.classes:
        text += f"A positive weight goes with a higher {target.name}. "
    if (target.lead, view.findings.options.test_on) not in target.above_chance:
        return text + "The model is not shown to beat chance, so they are no evidence about the brain."
    return text + "They describe the model: an edge is not tested here, and a correlated one could take its place."


def _tables(nodes: Edges, columns: dict[str, np.ndarray], measure: str) -> list[Table]:
    first, second = nodes.ends()
    count = len(nodes.node_names)
    what = "selected edges in an average fold" if measure == "edges" else "weight"
    sums = pd.DataFrame(
        {name: np.bincount(first, v, count) + np.bincount(second, v, count) for name, v in columns.items()}
    )
    labels = {"Node": nodes.node_names, **({"Network": nodes.networks} if nodes.networks else {})}
    by_node = pd.concat([pd.DataFrame(labels), sums], axis=1).loc[_largest(sums.sum(axis=1))]
    tables = [Table(f"The nodes with the most {what}, over all tasks.", by_node)]
    if nodes.networks:
        codes, names = pd.factorize(np.array(nodes.networks))
        pairs = [np.minimum(codes[first], codes[second]), np.maximum(codes[first], codes[second])]
        grouped = pd.DataFrame(columns, dtype=float).groupby(pairs)
        by_pair = grouped.sum().assign(**{"Edges a task": grouped.size()}).loc[_largest(grouped.mean().sum(axis=1))]
        by_pair.insert(
            0, "Networks", [f"within {names[a]}" if a == b else f"{names[a]} and {names[b]}" for a, b in by_pair.index]
        )
        tables.append(Table(f"The pairs of networks with the most {what}, for their size.", by_pair))
    return tables


def _largest(values: pd.Series) -> pd.Index:
    return values[values > 0].nlargest(_MOST_ROWS).index
