"""label, predict, ask and explain on tables, from the command line and from Python."""

import json
import re
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK
from tables import customers, save, with_column

from cp_benchmark import Labels, label
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.task import load_task
from cp_benchmark.tuning import tune
from cp_plugins import AdaptationWarning, Config, ConfigError, InputError

FAST = ("--set", "epochs=15")


def plans(seed):
    nodes, edges = customers(seed)
    return nodes.assign(plan=np.random.default_rng(seed).choice(["Basic", "Pro"], 160)), edges


@pytest.fixture
def folders(tmp_path):
    return save(tmp_path / "s", plans(0)), save(tmp_path / "t", plans(1))


@pytest.fixture(scope="module")
def trained():
    return label(plans(0), plans(1))


@pytest.mark.parametrize(
    "make",
    [
        lambda y, rng: (
            pd.Timestamp("2015-01-01")
            + pd.to_timedelta(1500 * y + rng.integers(1300, size=len(y)), "D")
        ).strftime("%d.%m.%Y"),
        lambda y, rng: [
            f"ticket {k}: {'wants a refund' if v else 'all is well'}" for k, v in enumerate(y)
        ],
        lambda y, rng: np.exp(
            5 + 3 * y + rng.normal(0, 0.4, len(y)) + 9 * y * (rng.random(len(y)) < 0.1)
        ).round(),
        lambda y, rng: [str((rng.normal(size=5) + 3 * v).round(2).tolist()) for v in y],
    ],
    ids=["date", "text", "heavy-tail", "vector"],
)
def test_one_column_of_any_kind_is_enough(make, cli, tmp_path):
    graphs = (save(tmp_path / str(k), with_column(customers(k), "v", make)) for k in (0, 1))
    assert cli.json("label", *graphs, "--out", tmp_path, *FAST)["macro_f1"] > 95


def test_run_points_to_label_where_the_papers_settings_fail(cli, tmp_path):
    graphs = [save(tmp_path / str(k), customers(k, 300, 0.15, degree=14)) for k in (0, 1)]
    run = "run", "--source", graphs[0], "--target", graphs[1], "--set", "epochs=30"
    assert "cpgda label" in cli.json(*run, "--set", "defaults=paper")["warnings"][-1]
    assert not cli.json(*run)["warnings"]
    assert cli.json("label", *graphs, "--out", tmp_path, *FAST)["roc_auc"] > 95


def test_a_shift_of_balance_is_followed_and_reported(cli, tmp_path):
    graphs = [
        save(tmp_path / str(k), customers(k, 300, p, 0.95, 2, 11)) for k, p in enumerate((0.2, 0.8))
    ]
    result = cli.json("label", *graphs, "--out", tmp_path)
    assert result["micro_f1"] > 90
    assert result["estimate"]["shares"]["yes"] == pytest.approx(0.8, abs=0.08)
    assert "balance has shifted" in result["warnings"][0]
    stated = cli.json("label", *graphs, "--out", tmp_path / "stated", "--shares", "yes=0.7", *FAST)
    assert stated["estimate"]["shares"] == pytest.approx({"no": 0.3, "yes": 0.7})
    assert "Did you mean 'yes'" in cli.fails(
        "label", *graphs, "--shares", "yess=1", "--out", tmp_path / "x"
    )
    assert "plain takes no --shares" in cli.fails("run", "--shares", "0=1")


def test_the_loop_of_label_ask_and_known(cli, folders, tmp_path):
    nodes = pd.read_csv(folders[1] / "nodes.csv").set_index("id")
    shown = cli("label", *folders, "--out", tmp_path / "a", *FAST)
    assert all(
        word in shown
        for word in ("majority class", "trees", "Share of the vote", "Estimated accuracy")
    )
    assert "Epochs" in cli.err
    with zipfile.ZipFile(tmp_path / "a" / "model.pt") as model:
        assert not any(b"sklearn" in model.read(name) for name in model.namelist())
    cli("ask", tmp_path / "a", folders[1], "--count", 12, "--out", tmp_path / "ask.csv")
    asked = pd.read_csv(tmp_path / "ask.csv")
    assert (list(asked), asked.id.nunique(), asked.label.count()) == (["id", "label"], 12, 0)
    again = ("label", *folders, "--known", tmp_path / "ask.csv", "--out", tmp_path / "b", *FAST)
    assert "no row has a label" in cli.fails(*again)
    asked.label = [*nodes.label[asked.id[:10]].str.upper(), "maybe", None]
    asked.to_csv(tmp_path / "ask.csv", index=False, sep=";", encoding="utf-16")
    result = cli.json(*again)
    assert (result["known"], result["scored"], result["classes"]) == (
        11,
        149,
        ["no", "yes", "maybe"],
    )
    found = pd.read_csv(tmp_path / "b" / "predictions.csv").set_index("id")
    assert found.label[asked.id[:11]].tolist() == asked.label[:11].str.lower().tolist()
    assert result["micro_f1"] == pytest.approx(
        100 * (found.label == nodes.label)[~found.known].mean()
    )
    assert "KNOWN LABELS: 11" in cli.err
    assert "KNOWN LABELS: 11" in (tmp_path / "b/report/report.html").read_text(encoding="utf-8")
    later = cli.json("predict", tmp_path / "b", folders[1], "--out", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == (tmp_path / "b" / "predictions.csv").read_text()
    assert [later[k] for k in ("known", "estimate", "micro_f1")] == [
        result[k] for k in ("known", "estimate", "micro_f1")
    ]
    assert (
        cli.json("run", "--config", tmp_path / "b" / "result.json")["estimate"]
        == result["estimate"]
    )
    assert "can add a class" in cli.fails(
        "predict",
        tmp_path / "a",
        folders[1],
        "--known",
        tmp_path / "ask.csv",
        "--out",
        tmp_path / "q.csv",
    )


@pytest.mark.parametrize("method", ["auto", "plain"])
def test_other_target_labels_change_no_output_but_the_scores(method, cli, folders, tmp_path):
    nodes, edges = plans(1)
    nodes[["id", "label"]][:15].to_csv(tmp_path / "known.csv", index=False)
    scores = {
        "macro_f1",
        "micro_f1",
        "roc_auc",
        "per_class",
        "majority",
        "confusion",
        "seconds",
        "target_labels",
    }

    def outputs(labels, out):
        save(folders[1], (nodes.assign(label=labels), edges))
        cli(
            "run",
            "--source",
            folders[0],
            "--target",
            folders[1],
            "--method",
            method,
            *QUICK,
            "--known",
            tmp_path / "known.csv",
            "--coverage",
            0.9,
            "--out",
            out,
        )
        cli("ask", out, folders[1], "--count", 5, "--out", out / "ask.csv")
        texts = [(out / name).read_bytes() for name in ("predictions.csv", "ask.csv")]
        with zipfile.ZipFile(out / "model.pt") as model:
            texts += [model.read(name) for name in model.namelist() if "/data" in name]
        strip = {"object_hook": lambda entry: {k: v for k, v in entry.items() if k not in scores}}
        return texts, [
            json.loads((out / f"{name}.json").read_bytes(), **strip)
            for name in ("result", "details")
        ]

    assert outputs(nodes.label, tmp_path / "a") == outputs(nodes.label.values[::-1], tmp_path / "b")


def test_a_few_target_labels_point_to_known():
    nodes, edges = plans(1)
    task = load_task(plans(0), (nodes.assign(label=nodes.label.where(nodes.index < 9)), edges))
    assert any("9 labels" in note and "--known" in note for note in task.notes)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda n, e: (n.assign(score=n.score * 1000), e), "'score'.*other units"),
        (lambda n, e: (n.assign(score=n.score / 100), e), "'score'.*other units"),
        (lambda n, e: (n.assign(score=None), e), "'score' is blank.*--ignore score"),
        (
            lambda n, e: (n.assign(plan=n.plan.replace("Pro", "PRO")), e),
            "'plan'.*respelt.*'PRO'.*'Pro'",
        ),
        (lambda n, e: (n, e[:0]), "has no edges"),
    ],
)
def test_a_drifted_table_is_named(trained, change, warning):
    with pytest.warns(AdaptationWarning) as caught:
        trained.predict(change(*plans(2)))
    assert re.search(warning, str(caught[0].message))


def test_a_like_table_gets_no_warning_and_a_wild_cell_does_not_matter(trained):
    nodes, edges = plans(2)
    clean = trained.predict((nodes, edges))
    assert clean.attrs["warnings"] == []
    assert clean.attrs["micro_f1"] > 88
    nodes.loc[0, "score"] = 999999
    assert (trained.predict((nodes, edges)).label != clean.label).sum() <= 2


def test_frames_networkx_and_paths_agree_and_keep_the_users_types(trained, folders, tmp_path):
    pd.testing.assert_frame_equal(trained.predict(folders[1]), trained.predictions)
    nodes, edges = plans(1)
    graph = nx.Graph()
    graph.add_nodes_from(
        ((k, 0), row) for k, row in enumerate(nodes.drop(columns="id").to_dict("records"))
    )
    graph.add_edges_from(((int(u[3:]), 0), (int(v[3:]), 0)) for u, v in edges.values)
    found = trained.predict(graph)
    assert found.id.tolist() == list(graph)
    np.testing.assert_allclose(found.p_yes, trained.predictions.p_yes, atol=1e-6)

    def typed(nodes, edges):
        return nodes.drop(columns="id").assign(label=nodes.label == "yes"), edges.map(
            lambda name: int(name[3:])
        )

    result = label(typed(*plans(0)), typed(*plans(1)), known={3: True})
    assert result.predictions.id.tolist() == list(range(160))
    assert result.predictions.label.dtype == bool
    result.save(tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        result.save(tmp_path / "out")
    loaded = Labels.load(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.predict(typed(*plans(1))), result.predictions)
    assert loaded.predictions.label.tolist() == result.predictions.label.tolist()
    with pytest.raises(ConfigError, match="Did you mean 'label_column'"):
        label(*folders, label_colum="x")


def test_explain_names_the_column_and_sets_are_written(trained, cli, folders, tmp_path):
    trained.save(tmp_path)
    sure = trained.predictions.id[trained.predictions.p_yes.argmax()]
    (node,) = cli.json("explain", tmp_path, folders[1], sure)["nodes"]
    assert (node["label"], node["features"][0]["name"]) == ("yes", "score")
    assert node["features"][0]["own"] > 1
    assert "no node 'absent'" in cli.fails("explain", tmp_path, folders[1], "absent")
    plans(1)[0][["id", "label"]][:100].to_csv(tmp_path / "drawn.csv", index=False)
    found = cli.json(
        "predict",
        tmp_path,
        folders[1],
        "--calibrate",
        tmp_path / "drawn.csv",
        "--out",
        tmp_path / "p.csv",
    )
    assert (found["sets"]["guaranteed"], found["scored"]) == (True, 60)
    sets = pd.read_csv(tmp_path / "p.csv", keep_default_na=False).set[:100]
    assert sum(map(str.__contains__, sets, plans(1)[0].label)) >= 91
    assert (sets != "").all() and sets.str.contains("|", regex=False).mean() < 0.2


def test_the_report_puts_the_verdict_first_and_keeps_text_as_text(cli, tmp_path):
    def hostile(seed):
        nodes, edges = customers(seed)
        nodes = nodes.rename(columns={"score": "<b>$x_"}).replace({"yes": "<i>=$1"})
        return save(tmp_path / str(seed), (nodes.drop(columns="label") if seed else nodes, edges))

    cli("label", hostile(0), hostile(1), "--out", tmp_path, *FAST)
    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    order = ["Estimated accuracy", "Class shares", "moved most", "least sure", "Loss terms"]
    assert sorted(order, key=page.index) == order
    assert not re.search("<[bi]>|<td>–", page)


def test_a_study_on_columns_that_were_encoded_otherwise_resumes(tmp_path):
    graphs = [
        with_column(customers(k), "v", lambda y, rng: np.exp(3 * rng.normal(y))) for k in (0, 1)
    ]
    then, now = (load_task(*graphs, ReadOptions(schema=version)) for version in (1, 2))
    assert then.hashes != now.hashes
    for trials, task in enumerate((then, now), 1):
        result = tune(task, Config(params={"epochs": 2}), trials=trials, seeds=[0], out=tmp_path)
    assert (result["study"]["trials"], result["data_hashes"]) == ({"complete": 2}, then.hashes)
