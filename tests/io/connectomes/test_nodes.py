from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nimiss.errors import InputError
from nimiss.workflows.inputs.connectomes import load_nodes
from tests.io.connectomes.studies import load, make_study

STUDY = make_study()
NODES = pd.DataFrame({"name": STUDY.nodes, "network": list("abc") * 4, "x": np.arange(12) / 2, "y": 0, "z": 1})


def nodes_of(table, names=None, edges=STUDY.edges):
    connectomes, run = load(edges, nodes=table)
    return load_nodes(run.options, replace(connectomes, nodes=names), run)


def test_rows_go_by_name_or_else_by_index(tmp_path):
    by_name = nodes_of(NODES[::-1], tuple(STUDY.nodes))
    renamed = NODES.rename(columns={"name": "Label", "network": "network_label", "x": "R", "y": "A", "z": "S"})
    renamed.assign(index=range(1, 13))[::-1].to_csv(tmp_path / "dseg.csv", sep=";", decimal=",", index=False)
    for edges in (by_name, nodes_of(tmp_path / "dseg.csv")):
        assert list(edges.node_names) == STUDY.nodes and list(edges.networks) == list(NODES.network)
        np.testing.assert_array_equal(edges.coordinates, NODES[["x", "y", "z"]])


def test_nodes_of_one_name_stay_distinct():
    assert nodes_of(NODES.assign(name=["insula"] * 2 + STUDY.nodes[2:])).node_names[:2] == ("insula 1", "insula 2")


def test_edges_that_fit_no_atlas_have_no_nodes():
    assert nodes_of(None, edges=STUDY.edges[..., :60]) is None


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NODES[1:], "11 rows, but the connectomes have 12 nodes"),
        (NODES.drop(columns="y"), "only x and z"),
        (NODES.set_axis(list("bcdef"), axis=1), "none of the columns"),
        (NODES.assign(name=[*STUDY.nodes[1:], "other"]), "in another place"),
    ],
)
def test_a_faulty_node_table_is_explained(table, message):
    with pytest.raises(InputError, match=message):
        nodes_of(table, tuple(STUDY.nodes))
