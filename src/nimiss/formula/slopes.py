"""Within-person factors whose tests are too liberal for want of a random slope."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nimiss.formula.coding import Variable
from nimiss.formula.parse import Formula
from nimiss.formula.syntax import Call, Name, Node, columns_of, deparse, walk


def lacks_slope(variable: Variable, formula: Formula, table: pd.DataFrame, subject: str) -> bool:
    for bar in formula.random:
        varying = {*bar.group_columns, *columns_of(*bar.terms.variables.values())}
        if subject in bar.group_columns and varying >= set(variable.columns):
            return False
    values = variable.expanded(table)
    levels = values.argmax(axis=1) if variable.is_factor else values[:, 0]
    if not variable.is_factor and len(np.unique(levels)) != 2:
        return False
    people = pd.Series(levels).groupby(table[subject].to_numpy())
    within = people.nunique() > 1
    repeated = people.size() > people.nunique()
    # A factor that changes for a few people, such as their scanner, is not a condition of the design.
    return bool((within & repeated).mean() >= 0.25)


def with_slope(variable: Variable, formula: Formula, subject: str) -> str:
    """The formula's text, with the variable among the person's random effects."""
    bars = [part for part in walk(formula.right) if isinstance(part, Call) and part.function in ("|", "||")]
    own = next((bar for bar in bars if bar.arguments[1] == Name(subject)), None)

    def extended(node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        if node is own:
            return replace(node, arguments=(Call("+", (node.arguments[0], variable.node)), node.arguments[1]))
        return replace(node, arguments=tuple(map(extended, node.arguments)))

    right = deparse(extended(formula.right))
    if own is None:
        right += f" + ({int(subject not in formula.groups)} + {variable.name} | {deparse(Name(subject))})"
    return f"~ {right}" if formula.left is None else f"{deparse(formula.left)} ~ {right}"
