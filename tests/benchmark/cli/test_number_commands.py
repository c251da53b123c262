"""Labels that are numbers, from files to outputs."""

import numpy as np
import pandas as pd
import pytest

from cp_benchmark import label
from cp_benchmark.data.readers.quantities import are_quantities
from cp_benchmark.labelling import Labels

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = ("--set", "epochs=4")
RNG = np.random.default_rng(0)


def houses(seed=0, count=240):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=count)
    price = np.exp(11 + 1.5 * size + 0.1 * rng.normal(size=count)).round(2)
    nodes = pd.DataFrame(
        {"id": [f"h{seed}-{k}" for k in range(count)], "size": size, "label": price}
    )
    return nodes, pd.DataFrame(
        {"source": nodes["id"][:-1].values, "target": nodes["id"][1:].values}
    )


def saved(folder, nodes, edges):
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (RNG.normal(3.5, 0.7, 500).round(1), True),
        (RNG.integers(-10, 11, 500), True),
        (RNG.integers(18, 80, 500), True),
        (RNG.lognormal(4, 1, 500).round(), True),
        (RNG.integers(6, size=500), False),
        (RNG.integers(1, 11, 500) / 2, False),
        (RNG.integers(1990, 2025, 500), False),
        (RNG.integers(-1, 40, 500), False),
        (RNG.choice(RNG.integers(10_000, 99_999, 30), 500), False),
    ],
)
def test_quantities_are_told_from_classes(values, expected):
    assert are_quantities(values.astype(float)) is expected


def test_money_with_a_heavy_tail_through_every_command(cli, tmp_path):
    nodes, edges = houses()
    money = nodes.assign(label=nodes["label"][:180].map("${:,.2f}".format))
    graph, out = saved(tmp_path / "g", money, edges), tmp_path / "out"
    result = cli.json("label", graph, *QUICK, "--out", out)
    assert "read as numbers" in cli.err
    table = pd.read_csv(out / "predictions.csv")
    assert list(table) == ["id", "label", "low", "high", "known"]
    assert table["label"][:180].tolist() == nodes["label"][:180].tolist()
    assert np.abs(np.log(table["label"] / nodes["label"]))[180:].mean() < 0.2
    assert nodes["label"].between(table["low"], table["high"])[180:].mean() > 0.75
    assert result["estimate"]["mae"] < result["estimate"]["constant_mae"] / 3
    assert "Labels against predictions" in (out / "report" / "report.html").read_text("utf-8")
    assert Labels.load(out).predictions["label"].equals(table["label"])

    cli("predict", out, graph, "--out", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_bytes() == (out / "predictions.csv").read_bytes()
    asked = cli.json("ask", out, graph, "--count", 3, "--out", tmp_path / "asked.csv")["ids"]
    assert set(asked) <= set(nodes["id"][180:])
    assert cli.json("explain", out, graph, "h0-200")["nodes"][0]["features"][0]["name"] == "size"
    (tmp_path / "known.csv").write_text('id,label\nh0-200,"-$1,234.50"\n')
    nodes[["id", "label"]][210:].to_csv(tmp_path / "drawn.csv", index=False)
    flags = "--known", tmp_path / "known.csv", "--calibrate", tmp_path / "drawn.csv"
    assert cli.json("predict", out, graph, *flags, "--out", tmp_path / "k.csv")["intervals"][
        "guaranteed"
    ]
    assert pd.read_csv(tmp_path / "k.csv")["label"][200] == -1234.5


def test_scores_on_a_second_graph_in_run_tune_and_a_suite(cli, tmp_path):
    source, target = (saved(tmp_path / name, *houses(seed)) for seed, name in enumerate("st"))
    graphs = "--source", source, "--target", target
    result = cli.json("run", *graphs, "--method", "ridge", "--out", tmp_path / "out")
    gaps = pd.read_csv(tmp_path / "out" / "predictions.csv")["label"] - houses(1)[0]["label"]
    assert (result["mae"], result["rmse"]) == pytest.approx(
        (gaps.abs().mean(), (gaps**2).mean() ** 0.5), rel=1e-4
    )
    assert result["r2"] == pytest.approx(
        1 - (gaps**2).mean() / houses(1)[0]["label"].var(ddof=0), rel=1e-4
    )
    tuned = cli.json(
        "tune",
        *graphs,
        *QUICK,
        "--trials",
        2,
        "--seeds",
        1,
        "--select",
        "iwv",
        "--out",
        tmp_path / "study",
    )
    assert (tuned["config"]["head"], tuned["scored"]) == ("number", 240)
    (tmp_path / "suite.toml").write_text(
        '[[experiment]]\nname = "a"\ntasks = ["s:t;head=number"]\n'
        'configs = { Ridge = { method = "ridge" }, Short = { params = { epochs = 1 } } }'
    )
    cli("bench", tmp_path / "suite.toml", "--out", tmp_path / "b")
    cli("report", tmp_path / "b")
    ranked = (tmp_path / "b" / "report" / "tables" / "a-mae-ranked.md").read_text("utf-8")
    assert f"**{result['mae']:.2f}**" in ranked


@pytest.mark.parametrize("two_graphs", [False, True])
def test_a_trend_carries_on(two_graphs):
    nodes, edges = houses()
    nodes = nodes.assign(
        sold=pd.date_range("2020-01-01", periods=240, freq="W"),
        label=np.arange(240) / 10 + nodes["size"],
    )
    old, new = (
        (part, edges[edges.isin(set(part["id"])).all(axis=1)])
        for part in (nodes[:170], nodes[170:])
    )
    graphs, options = (
        ([old, new], {}) if two_graphs else ([(nodes, edges)], {"split": "sold>=2023-04-01"})
    )
    result = label(*graphs, **options, params={"epochs": 4}).result
    assert result["mae"] < 2  # trees alone would stay at the last value, and have 3.5


def test_an_entity_keeps_its_earlier_label():
    nodes, edges = houses()
    own = 3 * np.random.default_rng(5).normal(size=240)
    old = nodes.assign(label=nodes["size"] + own)
    new = old.assign(size=old["size"] + 0.01, label=old["label"] + 0.1)
    found = label((old, edges), (new, edges), params={"epochs": 4}).result
    blind = label((old, edges), (new, edges), params={"epochs": 4}, without="earlier-labels").result
    assert found["mae"] < 0.5 < 1 < blind["mae"]


def test_the_label_type_can_be_stated(cli, tmp_path):
    nodes, edges = houses()
    graph = saved(tmp_path / "g", nodes.assign(label=np.arange(240) % 6), edges)
    assert cli.json("data", graph)["classes"] == 6
    assert "--label-type number" in cli.err
    assert cli.json("data", graph, "--label-type", "number")["numeric_label"]["greatest"] == 5
    bad = saved(tmp_path / "h", nodes.assign(label=["n/k", *nodes["label"][1:]]), edges)
    assert "line 2: 'n/k'" in cli.fails("data", bad, "--label-type", "number")
    assert "--positive" in cli.fails(
        "label",
        graph,
        "--label-type",
        "number",
        "--split",
        "size<0",
        "--positive",
        1,
        "--out",
        tmp_path / "o",
    )
