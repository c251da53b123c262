"""Every shape of data, type of label and unit learns a planted signal, or is refused."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from cp_benchmark import label
from cp_plugins.errors import CpgdaError
from cp_plugins.registry.items import HEADS

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"params": {"epochs": 4}, "without": "cross-validation"}
ROWS = 160


def planted(x, label_type):
    if label_type == "labels":
        return np.where(x > 0, "high;any", "low;any")
    return 3 * x - 1 if label_type == "number" else np.where(x > 0, "high", "low")


def rows(rng, label_type):
    x = rng.normal(size=ROWS).round(3)
    return pd.DataFrame({"x": x, "late": np.arange(ROWS) // 120, "label": planted(x, label_type)})


def graph(seed, unit, label_type, folder):
    rng = np.random.default_rng(seed)
    table = rows(rng, label_type)
    nodes = pd.DataFrame({"id": [f"n{seed}-{k}" for k in range(ROWS)]})
    ends = rng.integers(ROWS, size=(2, ROWS))
    if unit == "link":  # ten tight circles
        ends = rng.integers(16, size=(2, 900)) + 16 * rng.integers(10, size=900)
    edges = pd.DataFrame(nodes.id.to_numpy()[ends.T], columns=["source", "target"])
    if unit == "node":
        return nodes.join(table), edges
    if unit != "graph":
        return nodes, edges.join(table) if unit == "edge" else edges
    (folder := folder / str(seed)).mkdir()
    pairs = pd.DataFrame({"id": range(2 * ROWS), "graph": nodes.id.repeat(2).to_numpy(), "z": 1})
    pairs.to_csv(folder / "nodes.csv", index=False)
    edges = pd.DataFrame({"source": pairs.id[::2].to_numpy(), "target": pairs.id[1::2].to_numpy()})
    edges.to_csv(folder / "edges.csv", index=False)
    nodes.join(table).to_csv(folder / "graphs.csv", index=False)
    return folder


def database(label_type):
    rng = np.random.default_rng(0)
    customers = rows(rng, label_type).rename_axis("customer_id").reset_index()
    return {
        "customers": customers.drop(columns="x"),
        "visits": customers[["customer_id", "x"]].iloc[np.tile(np.arange(ROWS), 2)],
    }


@pytest.mark.parametrize(
    ("shape", "unit", "label_type"),
    list(product(["two graphs", "one graph", "database"], HEADS, ["class", "labels", "number"])),
)
def test_it_learns_or_is_refused(shape, unit, label_type, tmp_path):
    options = {"head": unit, "label_type": label_type, "params": {"epochs": 4}}
    if shape == "database":
        data = [database(label_type)]
    else:
        data = [graph(k, unit, label_type, tmp_path) for k in range(1 + (shape == "two graphs"))]
    if len(data) == 1 and unit != "link":
        options["split"] = "late=1"
    if label_type not in HEADS[unit] or (shape == "database" and unit != "node"):
        with pytest.raises(CpgdaError, match=r"does not take|is a database"):
            label(*data, **options)
        return
    result = label(*data, **options).result
    measure = "roc_auc" if unit == "link" else "r2" if label_type == "number" else "micro_f1"
    assert result[measure] > (0.8 if measure == "r2" else 80)


@pytest.mark.parametrize("by", ["time", "group"])
def test_a_source_of_its_own_is_validated_by_time_or_group(by):
    (nodes, edges), target = (graph(seed, "node", "class", None) for seed in (0, 1))
    nodes["week"] = np.arange(ROWS) // 16
    found = label((nodes, edges), target, **{by: "week"}, **QUICK)
    weeks = nodes.week[found.model.validated_[0]]
    assert found.result["validation"] == {"by": by, "column": "week"}
    assert weeks.value_counts().tolist() == [16, 16]
    assert by == "group" or set(weeks) == {8, 9}


def test_any_method_is_a_candidate_for_numbers():
    data = [graph(seed, "node", "number", None) for seed in (0, 1)]
    found = label(*data, candidate="gcn", params={"epochs": 4})
    assert found.result["held_out"]["models"]["gcn"]["r2"] > 0


def test_shares_are_stated_by_name_in_params_too():
    data = [graph(seed, "node", "class", None) for seed in (0, 1)]
    found = label(*data, params={"shares": "high=0.8", "epochs": 4})
    assert (found.predictions.label == "high").mean() == pytest.approx(0.8, abs=0.02)
