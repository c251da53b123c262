"""The example candidate and the example column, from the command line."""

import numpy as np
import pytest
from tables import customers, save, with_column

from cp_benchmark import Column, Labels, label
from cp_benchmark.testing import check_column
from cp_plugins import ColumnSpec

FAST = ("--set", "epochs=5")


def sizes(y, rng):
    return [f"{rng.uniform(1, 50):.1f} {'GB' if v else 'MB'}" for v in y]


@pytest.fixture
def plugins(root):
    return [str(root / "examples" / f"{name}.py") for name in ("centroids", "sizes")]


def test_the_examples_work_in_label_predict_and_explain(cli, plugins, tmp_path):
    graphs = [save(tmp_path / str(k), with_column(customers(k), "disk", sizes)) for k in (0, 1)]
    given, out = [f"--plugin={path}" for path in plugins], tmp_path / "out"
    choices = "--candidate", "centroids", "--without", "trees", "--backbone", "appnp"
    result = cli.json("label", *graphs, *given, *choices, *FAST, "--out", out)
    assert result["micro_f1"] == 100
    assert {"centroids", "trees"} & result["held_out"]["models"].keys() == {"centroids"}
    assert result["config"]["backbone"] == "appnp"
    assert list(result["plugins"]) == ["candidate centroids", "column size"]
    assert "a plugin reads column 'disk' as size" in result["notes"]

    cli("predict", out, graphs[1], *given, "--out", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == (out / "predictions.csv").read_text()
    (node,) = cli.json("explain", out, graphs[1], "n1-0", *given)["nodes"]
    assert node["features"][0]["name"] == "disk in log bytes"
    assert node["unexplained"] == []
    replayed = cli.json("run", "--config", out / "result.json", *given)
    assert replayed["config"] == result["config"]
    without_column = "predict", out, graphs[1], given[0], "--out", tmp_path / "q.csv"
    assert "'size', which no plugin offers" in cli.fails(*without_column)
    assert "plain pools no candidates" in cli.fails("run", "--candidate", "gcn")


def test_the_same_from_python(plugins, tmp_path):
    source, target = (with_column(customers(k), "disk", sizes) for k in (0, 1))
    result = label(source, target, plugins=plugins, candidate="centroids", params={"epochs": 5})
    assert result.prediction.labels.tolist() == target[0].label.tolist()
    assert result.prediction.findings == result.warnings + result.result["notes"]
    result.save(tmp_path)
    assert Labels.load(tmp_path, plugins=plugins).predict(target).equals(result.predictions)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("size", sizes(np.arange(40) % 2, RNG), None),
        ("number", RNG.normal(size=40), None),
        ("category", ["a", "b"] * 20, None),
        ("group", ["a", "b"] * 20, ["c", "d"] * 20),
        ("date", [f"2020-03-{k:02d}" for k in range(1, 31)], None),
        ("text", [f"word{k % 5} and word{k}" for k in range(40)], None),
        ("tags", [f"t{k % 3}; u{k % 4}" for k in range(40)], None),
        ("vector", [str(row) for row in RNG.normal(size=(40, 3)).tolist()], None),
    ],
)
def test_every_column_conforms(name, source, target, plugins):
    check_column(name, source, target, plugins)


class Remembering(Column):
    centre = 0

    def fit(self, source, target):
        self.centre = source.column.mean()
        return {}

    def transform(self, field, cells):
        return np.nan_to_num(cells.column - self.centre)[:, None]

    def names(self, field):
        return [field["name"]]


def test_the_check_catches_state_outside_the_field():
    with pytest.raises(AssertionError, match="outside its field"):
        check_column(ColumnSpec("own", Remembering), [1.0, 2.0, 4.0])
