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


@pytest.mark.parametrize("head", ["edge", "link"])
def test_pairs_are_scored_in_chunks_as_they_are_at_once(head, monkeypatch):
    monkeypatch.setattr("cp_plugins.graph.large.LARGE", 200)

    def predictions():
        found = label(graph(0), graph(1), head=head, params={"epochs": 2})
        return found.predictions.set_index(["source", "target"]).sort_index().filter(like="p_")

    whole = predictions()
    monkeypatch.setattr("cp_plugins.graph.large.CHUNK", 64)
    monkeypatch.setattr("cp_plugins.heads.units.edges.CHUNK", 64)
    monkeypatch.setattr("cp_plugins.graph.large._SHARE", 0)  # which maps arrays to files
    assert whole.std().min() > 0
    pd.testing.assert_frame_equal(predictions(), whole, atol=1e-3)
