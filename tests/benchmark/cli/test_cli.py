import csv
import json

import numpy as np
import pytest
from helpers import QUICK, save_npz
from sklearn.metrics import f1_score


@pytest.fixture
def task(pair, tmp_path):
    return (
        "--source",
        save_npz(tmp_path / "s.npz", pair[0]),
        "--target",
        save_npz(tmp_path / "t.npz", pair[1]),
    )


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_bare_run_says_that_it_is_synthetic(cli):
    assert "synthetic" in cli("run", *QUICK).split("majority class")[1]


def test_a_run_scores_writes_and_replays(cli, task, pair, tmp_path):
    out = tmp_path / "out"
    result = cli.json("run", *task, *QUICK, "--backbone", "elastic", "--seeds", 2, "--out", out)
    assert result == json.loads((out / "result.json").read_text())
    assert result["micro_f1"] == pytest.approx(np.mean([r["micro_f1"] for r in result["runs"]]))
    assert result["majority"]["micro_f1"] == pytest.approx(100 * np.bincount(pair[1].y).max() / 240)
    assert result["config"]["params"]["lambda_smooth"] == 9
    assert {"torch", "cpgda"} <= result["versions"].keys()
    predictions = rows(out / "predictions.csv")
    assert list(predictions[0]) == ["id", "label", "p_0", "p_1", "p_2"]
    macro = f1_score(pair[1].y, [int(row["label"]) for row in predictions], average="macro")
    assert result["runs"][0]["macro_f1"] == pytest.approx(100 * macro)

    again = cli.json("run", "--config", out / "result.json")
    assert [r["confidence"] for r in again["runs"]] == [r["confidence"] for r in result["runs"]]
    changed = cli.json("run", "--config", out / "result.json", "--backbone", "appnp", "--seeds", 1)
    assert (changed["config"]["backbone"], changed["config"]["params"]["epochs"]) == ("appnp", 6)
    cli("predict", out / "model.pt", task[3], "--out", tmp_path / "p.csv")
    assert rows(tmp_path / "p.csv") == predictions

    save_npz(task[3], pair[0])
    cli("run", "--config", out / "result.json")
    assert "target data has changed" in cli.err


def test_target_labels_change_no_prediction(cli, task, pair, tmp_path):
    for name, y in (("true", pair[1].y), ("permuted", pair[1].y[::-1] + 1), ("none", None)):
        save_npz(task[3], pair[1], y)
        result = cli.json("run", *task, *QUICK, "--out", tmp_path / name)
        assert rows(tmp_path / name / "predictions.csv") == rows(
            tmp_path / "true" / "predictions.csv"
        )
    assert result["micro_f1"] is result["macro_f1"] is None
    assert result["source_validation"] > 0
    assert "Predicted share" in cli.err


def test_the_oracle_is_marked_in_every_output(cli, task, tmp_path):
    assert "ORACLE" in cli("run", *task, *QUICK, "--select", "oracle", "--out", tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["oracle"]
    assert "ORACLE" in cli("predict", tmp_path, task[3], "--out", tmp_path / "p.csv")
    assert rows(tmp_path / "p.csv")[0]["selection"] == "oracle"
    cli("report", tmp_path)
    assert "ORACLE" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")


def test_a_collapse_is_reported(cli, task, pair):
    np.savez(task[3], x=np.ones((30, 16)), edge_index=np.zeros((2, 0), int))
    assert "collapse" in cli.json("run", *task, *QUICK)["warnings"][0]
    assert "collapse" in cli.err


def test_earlier_results_are_kept(cli, task, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    assert "--overwrite" in cli.fails("run", *task, *QUICK, "--out", tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == "mine"
    cli("run", *task, *QUICK, "--out", tmp_path, "--overwrite")
    assert "exists" in cli.fails(
        "predict", tmp_path, task[3], "--out", tmp_path / "predictions.csv"
    )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    from cp_benchmark.runs.outputs import write_csv

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(tmp_path / "a.csv", ["x"], ([1 / k] for k in (1, 0)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "--source", "acm", "--target", "dblpv7"], "acmv9"),
        (["run", "--source", "acmv9"], "name them with --split, or give a second graph"),
        (["run", "--target", "acmv9"], "both --source and --target"),
        (["run", "--set", "epoch=3"], "Did you mean 'epochs'"),
        (["run", "--device", "tpu"], "Valid: auto"),
        (["run", "--config", "absent.json"], "cannot read absent.json"),
        (["run", "--plugin", "absent.py"], "does not exist"),
        (["predict", "absent.pt", "acmv9", "--out", "p.csv"], "does not exist"),
        (["bench", "papr", "--out", "x"], "Did you mean 'paper'"),
        (["report", "absent"], "no results"),
    ],
)
def test_mistakes_get_one_message(cli, args, message):
    assert message in cli.fails(*args)


def test_list_and_run_with_a_plugin_file(cli, heat, task):
    listing = cli.json("list", "--plugin", heat)
    names = [backbone["name"] for backbone in listing["backbones"]]
    assert names == ["appnp", "gprgnn", "elastic", "twirls", "relational", "adaptive", "heat"]
    result = cli.json(
        "run", *task, *QUICK, "--plugin", heat, "--backbone", "heat", "--set", "time=2"
    )
    assert result["config"]["params"]["time"] == 2


def test_data_describes_one_graph_and_compares_two(cli, task, pair):
    facts = cli.json("data", task[1])
    assert [facts[key] for key in ("nodes", "features", "classes")] == [200, 16, 3]
    assert facts["homophily"] == pytest.approx(0.9, abs=0.04)
    assert cli.json("data", task[1], task[1])["shift"]["features"] == 0
    shift = cli.json("data", task[1], task[3])["shift"]
    assert min(shift["features"], shift["degrees"]) > 0.2 > shift["class_balance"] > 0
