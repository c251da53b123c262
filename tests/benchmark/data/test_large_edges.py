"""What a large graph leaves out when its edges are labelled."""

import numpy as np
import pandas as pd
import pytest

from cp_benchmark import label

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")


def graph(seed):
    """An edge's label follows the gap in one of its ends' twenty columns."""
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("x")
    ends = np.unique(np.sort(rng.integers(300, size=(1500, 2))), axis=0)
    edges = pd.DataFrame(ends[ends[:, 0] != ends[:, 1]], columns=["source", "target"])
    gaps = np.abs(np.subtract(*nodes["x17"].to_numpy()[edges.to_numpy().T]))
    edges[["source", "target"]] += 1000 * seed
    nodes["id"] = nodes.index + 1000 * seed
    return nodes, edges.assign(label=np.where(gaps > 1, "far", "near"))


def test_a_sample_of_edges_and_the_telling_columns_are_enough(monkeypatch):
    monkeypatch.setattr("cp_plugins.graph.large.LARGE", 200)
    monkeypatch.setattr("cp_benchmark.data.arrangements._MOST_EDGES", 700)
    target = graph(1)
    result = label(graph(0), target, head="edge", params={"epochs": 3})
    assert len(result.model.head_.state["columns"]) == 8
    assert any("labels of 700 of its" in note for note in result.result["notes"])
    assert len(result.predictions) == len(target[1])
    assert result.result["micro_f1"] > 90
