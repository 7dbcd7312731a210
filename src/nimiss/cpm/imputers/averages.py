"""Imputers that fill a gap with an average: over people, over tasks, or over everything."""

import numpy as np

from nimiss.cpm.features import Block, Features, Fill


def mean(_: Features) -> Fill:
    return lambda block: block.values


def constant(features: Features) -> Fill:
    level = grand_mean(features)
    return lambda block: block.with_gaps_as(level * block.panel.ones(block.columns) - block.offset)


def grand_mean(features: Features) -> float:
    """Of all observed training values."""
    total = count = 0.0
    for block in features:
        ones = block.panel.ones(block.columns)
        total += (block.counts * ones) @ block.offset
        count += (block.counts * ones) @ ones
    return float(total / count) if count else 0.0


def task_average(_: Features) -> Fill:
    return _own_average


def _own_average(block: Block) -> np.ndarray:
    if not block.gappy.size:
        return block.values
    if block.problem.design is None:
        own = block.panel.own_average(block.problem.rows[block.gappy], block.columns) - block.offset
        return block.with_gaps_as(np.where(np.isnan(own), 0, own))
    total, count = np.zeros((2, *block.missing.shape), np.float32)
    for other in in_every_task(block):
        total += other.values[block.gappy] * (other.counts > 0)
        count += other.observed()[block.gappy] & (other.counts > 0)
    return block.with_gaps_as(total / np.maximum(count, 1))


def in_every_task(block: Block) -> list[Block]:
    """The block's edges in each task, each less that task's own fit on the covariates."""
    return [
        block if task == block.panel.task else Block.read(block.panel, block.columns, block.problem, task)
        for task in range(block.panel.present.shape[1])
    ]
