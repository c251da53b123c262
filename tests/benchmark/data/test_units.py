"""Where each kind of item has its rows and labels."""

import numpy as np
import pandas as pd
import pytest

from cp_benchmark.data import edge_columns
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.task import load_task
from cp_plugins import InputError

EDGES = pd.DataFrame({"source": list("abca"), "target": list("bcab")})


def test_columns_of_flags_are_several_labels():
    flags = {"label_news": [1, 0, None], "label_sport": [1, None, None]}
    nodes = pd.DataFrame({"id": list("abc"), "x": [1, 2, 3], **flags})
    dataset = load((nodes, EDGES), ReadOptions(items="labels"))
    names, matrix = dataset.label_sets
    assert names == ["news", "sport"] and matrix.tolist() == [[1, 1], [0, 0], [-1, -1]]
    assert list(dataset.columns) == ["x"]
    with pytest.raises(InputError, match="'label_news' must hold 0 or 1"):
        load((nodes.assign(label_news=[1, 2, 0]), EDGES), ReadOptions(items="labels"))


def test_ids_count_within_each_graph_where_the_edges_name_theirs():
    nodes = pd.DataFrame({"id": [0, 1, 2, 0, 1], "graph": list("gggHH"), "label": list("aaabb")})
    edges = pd.DataFrame({"source": [0, 1, 0], "target": [1, 2, 1], "graph": list("ggH")})
    dataset = load((nodes, edges), ReadOptions(items="graphs"))
    ends = dataset.node_ids[np.array(dataset.graph.links.nonzero())].T
    assert {" ".join(sorted(pair)) for pair in ends} == {"g/0 g/1", "g/1 g/2", "H/0 H/1"}
    assert dict(zip(dataset.rows.node_ids, dataset.rows.labels, strict=True)) == {
        "g": "a",
        "H": "b",
    }


def test_a_set_of_graphs_needs_its_nodes(tmp_path):
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    for given in (EDGES, tmp_path, tmp_path / "edges.csv"):
        with pytest.raises(InputError, match="A set of graphs needs nodes"):
            load(given, ReadOptions(items="graphs"))


def test_a_dated_edge_is_placed_in_the_history_of_its_ends():
    dataset = load(EDGES.assign(time=[1, 3, 7, 4], label=list("xyxy")), ReadOptions(items="edges"))
    plan = edge_columns.plan_for([dataset], ReadOptions(), [])
    columns = edge_columns.with_edge_features(dataset, plan).items.columns
    assert columns["source's age by time"].tolist() == [0, 2, 4, 3]
    assert columns["target's earlier edges by time"].tolist() == [0, 0, 2, 2]
    np.testing.assert_array_equal(columns["source's gap before by time"], [np.nan, 2, 4, 3])


def test_the_columns_of_two_matrices_match_by_their_names(tmp_path):
    x, ends = np.arange(1.0, 13).reshape(4, 3), np.array([[0, 1, 2], [1, 2, 3]])
    for name, columns in (("source", "abc"), ("target", "cza")):
        np.savez(tmp_path / name, x=x, y=[0, 1, 0, 1], edge_index=ends, attr_names=list(columns))
    task = load_task(tmp_path / "source.npz", tmp_path / "target.npz")
    np.testing.assert_array_equal(task.target.matrix, np.c_[x[:, 2], np.zeros(4), x[:, 0]])
