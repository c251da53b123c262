"""``cpgda label GRAPH``, and the other commands on one graph."""

import json

import numpy as np
import pandas as pd
import pytest

from cp_benchmark import label
from cp_benchmark.runs import ranking
from cp_benchmark.suites.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = ("--set", "epochs=4")
SPLIT = "joined>=2024-09-01"


def club(count=320):
    """A tenth are frauds, who spend more and know each other."""
    rng = np.random.default_rng(0)
    fraud = np.arange(count) % 10 == 0
    nodes = pd.DataFrame(
        {
            "id": [f"m{k}" for k in range(count)],
            "joined": pd.date_range("2024-01-01", periods=count).astype(str),
            "spend": rng.normal(size=count) + 2 * fraud,
            "label": np.where(fraud, "fraud", "honest"),
        }
    )
    starts = np.tile(np.arange(count), 3)
    ends = (starts + 10 * rng.integers(1, count // 10, size=len(starts))) % count
    return nodes, pd.DataFrame(
        {"source": nodes["id"].values[starts], "target": nodes["id"].values[ends]}
    )


def saved(folder, nodes, edges):
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return folder


def test_every_row_is_written_and_given_labels_are_kept(cli, tmp_path):
    nodes, edges = club()
    graph = saved(tmp_path / "g", nodes.assign(label=nodes["label"][:240]), edges)
    result = cli.json("label", graph, "--time", "joined", *QUICK, "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert table[["id", "label"]].equals(nodes[["id", "label"]])
    assert table["known"].tolist() == [True] * 240 + [False] * 80
    assert result["validation"] == {"by": "time", "column": "joined"}
    assert (result["known"], result["predicted"], result["scored"]) == (240, 80, 0)
    details = json.loads((tmp_path / "out" / "details.json").read_bytes())
    periods = details["timeline"]["periods"]
    assert (periods[0]["start"], sum(own["predicted"] for own in periods)) == ("2024-01-01", 80)
    assert sorted(row for row, *_ in details["likeliest"][:8]) == list(range(240, 320, 10))
    page = (tmp_path / "out" / "report" / "report.html").read_text("utf-8")
    assert "Over time" in page
    assert "average precision" in page


def test_predict_uses_the_labels_that_a_grown_graph_has(cli, tmp_path):
    nodes, edges = club()
    nodes["spend"] = np.random.default_rng(1).normal(size=320)
    cli(
        "label",
        saved(tmp_path / "g", nodes.assign(label=nodes["label"][:240]), edges),
        *QUICK,
        "--out",
        tmp_path / "out",
    )
    new = pd.DataFrame({"id": list("abcde"), "joined": "2024-11-15", "spend": 0.0})
    ring = pd.DataFrame({"source": list("aaaabcde"), "target": list("bcdecdeb")})
    answers = []
    for name in ("fraud", "honest"):
        grown = pd.concat([nodes, new.assign(label=[None, *[name] * 4])])
        graph = saved(tmp_path / name, grown, pd.concat([edges, ring]))
        cli("predict", tmp_path / "out", graph, "--out", tmp_path / f"{name}.csv")
        answers.append(pd.read_csv(tmp_path / f"{name}.csv", index_col="id").loc["a", "label"])
    assert answers == ["fraud", "honest"]


def test_a_split_only_scores_in_run_predict_and_a_replay(cli, tmp_path):
    nodes, edges = club()
    graph = saved(tmp_path / "g", nodes, edges)
    run = "run", "--method", "auto", "--split", SPLIT, *QUICK, "--budget", 4
    result = cli.json(*run, "--source", graph, "--out", tmp_path / "out")
    own = result["ranking"]["target"]
    assert (result["scored"], round(result["average_precision"]), own["precision"]) == (
        76,
        100,
        100,
    )
    assert own["recall"] == pytest.approx(400 / 7)
    flipped = nodes.assign(label=nodes["label"].mask(nodes.index >= 244, "other"))
    cli(*run, "--source", saved(tmp_path / "h", flipped, edges), "--out", tmp_path / "flipped")
    again = cli.json("predict", tmp_path / "out", graph, "--out", tmp_path / "again.csv")
    cli("run", "--config", tmp_path / "out" / "result.json", "--out", tmp_path / "replay")
    files = "out/predictions.csv", "flipped/predictions.csv", "again.csv", "replay/predictions.csv"
    assert len({(tmp_path / name).read_bytes() for name in files}) == 1
    assert again["scored"] == 76
    arguments = "predict", tmp_path / "out", graph, "--split", "none", "--out", tmp_path / "all.csv"
    assert cli.json(*arguments)["known"] == 320


def test_precision_and_recall_by_hand():
    found = ranking.measured(np.array([1, 0, 1, 0, 0], bool), np.arange(5.0)[::-1], share=0.4)
    assert (found["precision"], found["recall"], found["chance"]) == (50, 50, 40)
    assert found["average_precision"] == pytest.approx(100 * (1 + 2 / 3) / 2)


def test_an_edge_list_alone_is_labelled_by_its_direction():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(rng.integers(150, size=(300, 2)), columns=["source", "target"])
    pairs = pairs[pairs["source"] != pairs["target"]].drop_duplicates()
    back = pairs[:100].rename(columns={"source": "target", "target": "source"})
    edges = pd.concat([pairs, back]).drop_duplicates().sample(frac=1, random_state=0)
    listed = set(map(tuple, edges.to_numpy()))
    truth = np.array(["mutual" if (v, u) in listed else "single" for u, v in edges.to_numpy()])
    edges["label"] = np.where(np.arange(len(edges)) < 300, truth, None)
    found = label(edges, params={"epochs": 4}).predictions
    assert found["source"].tolist() == edges["source"].tolist()
    assert (found["label"] == truth).mean() > 0.98


def test_the_edges_columns_reach_the_nodes_now_and_in_predict():
    nodes, edges = club()
    nodes = nodes.assign(spend=0.0, label=np.random.default_rng(0).choice(["a", "b"], 320))
    edges["amount"] = np.where(np.tile(nodes["label"], 3) == "a", 5.0, 1.0)
    result = label((nodes, edges), split=SPLIT, params={"epochs": 4})
    assert result.result["micro_f1"] > 95
    assert result.predict((nodes, edges)).equals(result.predictions)


def test_tune_and_suites_take_a_split(cli, tmp_path):
    graph = saved(tmp_path / "g", *club())
    arguments = "--source", graph, "--split", SPLIT, *QUICK, "--seeds", 1, "--out", tmp_path / "s"
    assert cli.json("tune", *arguments, "--trials", 2, "--select", "ensemble")["scored"] == 76
    assert cli.json("run", "--config", tmp_path / "s" / "config.json")["scored"] == 76
    (tmp_path / "suite.toml").write_text(
        f'[[experiment]]\nname = "a"\ntasks = ["g:{SPLIT};time=joined"]\nmetrics = ["ap"]\n'
        'configs = { LP = { method = "label-propagation" } }'
    )
    cli("bench", tmp_path / "suite.toml", "--out", tmp_path / "b")
    store = Store(tmp_path / "b")
    record = store.run(store.plans()["suite"]["cells"][0][-1][0])
    assert (record["metrics"]["ap"]["value"], record["known"]) == (100, 244)
    assert record["estimate"]["accuracy"] > 90


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "every row"),
        (("--split", "joined>=2031-01-01"), "no row has"),
        (("--split", "jioned<3"), "joined"),
        (("--split", "spend=high"), "has numbers"),
        (("--split", SPLIT, "--positive", "frod"), "fraud"),
        (("--split", SPLIT, "--time", "id"), "neither dates nor numbers"),
        (("synthetic-target", "--split", SPLIT), "for one graph"),
    ],
)
def test_a_wrong_option_names_its_cause(cli, tmp_path, flags, cause):
    graph = saved(tmp_path / "g", *club())
    assert cause in cli.fails("label", graph, *flags, "--out", tmp_path / "out")
