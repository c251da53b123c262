"""Every setting from a user's own files."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from tables import customers, save

from cp_benchmark.data.readers import ReadOptions, load
from cp_plugins import InputError

SHORT = ("--set", "epochs=4")


def payments(seed):
    nodes, edges = customers(seed, 80)
    edges = edges[edges.source != edges.target].drop_duplicates()
    amount = np.random.default_rng(seed).lognormal(3, 1, len(edges)).round(2)
    return nodes.drop(columns="label"), edges.assign(
        amount=amount, label=np.where(amount > 40, "large", "small")
    )


def tagged(seed):
    nodes, edges = customers(seed, 80, signal=6)
    return nodes.assign(label=nodes.label + np.where(nodes.noise > 0, "; loud", "")), edges


def molecules(seed):
    sizes = np.random.default_rng(seed).integers(4, 8, 40)
    nodes = [
        (f"{g}-{k}", f"g{g}", "CN"[k % 2], ("chain", "ring")[g % 2])
        for g, n in enumerate(sizes)
        for k in range(n)
    ]
    edges = [
        (f"{g}-{k}", f"{g}-{(k + 1) % n}")
        for g, n in enumerate(sizes)
        for k in range(n - 1 + g % 2)
    ]
    return pd.DataFrame(nodes, columns=["id", "graph", "atom", "label"]), pd.DataFrame(
        edges, columns=["source", "target"]
    )


def circles(seed):
    """Ten groups of eight, with most of the edges within each and none between them."""
    nodes = customers(seed, 80)[0]
    within = np.triu(np.arange(80)[:, None] // 8 == np.arange(80) // 8, 1)
    ends = np.argwhere(within & (np.random.default_rng(seed).random((80, 80)) < 0.8))
    return nodes, pd.DataFrame(nodes.id.to_numpy()[ends], columns=["source", "target"])


def friends(seed):
    return customers(seed, 80, homophily=1, signal=6)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda make: [save(tmp_path / name, make(seed)) for seed, name in enumerate("abt")]


@pytest.mark.parametrize(
    ("head", "make", "metric", "least", "columns"),
    [
        ("edge", payments, "average_precision", 90, "source,target,label,p_large,p_small"),
        ("link", circles, "roc_auc", 93, "source,target,label,p_none,p_link"),
        ("multilabel", tagged, "micro_f1", 90, "id,label,p_loud,p_no,p_yes"),
        ("graph", molecules, "macro_f1", 95, "id,label,p_chain,p_ring"),
    ],
)
def test_label_predict_and_tune(cli, folders, head, make, metric, least, columns):
    first, second, target = folders(make)
    result = cli.json("label", first, second, target, "--head", head, "--out", "out", *SHORT)
    assert result[metric] > least
    assert [entry["name"] for entry in result["sources"]] == [str(first), str(second)]
    again = cli.json("predict", "out", target, "--out", "again.csv")
    assert again[metric] == pytest.approx(result[metric])
    written = pd.read_csv("out/predictions.csv")
    assert ",".join(written) == columns
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written, atol=1e-5)
    task = "--source", first, "--target", target, "--head", head
    tuned = cli.json("tune", *task, "--trials", 1, "--seeds", 1, "--out", "study", *SHORT)
    assert tuned["config"]["head"] == head


def test_adapt_needs_no_source_and_reads_each_models_own_columns(cli, folders):
    first, second, target = folders(friends)
    pd.read_csv(second / "nodes.csv").drop(columns="noise").to_csv(
        second / "nodes.csv", index=False
    )
    for name, source in (("one", first), ("two", second)):
        cli("run", "--source", source, "--target", target, "--method", "logistic", "--out", name)
        shutil.rmtree(source)
    pd.DataFrame({"id": ["n2-0"], "label": ["yes"]}).to_csv("known.csv", index=False)  # a mistake
    result = cli.json("adapt", "one", "two", target, "--known", "known.csv", "--out", "out", *SHORT)
    assert (result["known"], result["scored"]) == (1, 79)
    assert result["micro_f1"] > 90
    assert set(result["estimate"]["shares"]) == {"no", "yes"}
    assert cli.json("predict", "out", target, "--out", "p.csv")["micro_f1"] == result["micro_f1"]


def test_the_wrong_head_is_pointed_out(cli, folders):
    first, _, target = folders(payments)
    assert "--head" in cli.fails("label", first, target, "--out", "out")
    assert "--graph-column" in cli.fails("label", first, target, "--head", "graph", "--out", "out")


def test_a_tu_folder_and_its_zip(tmp_path):
    files = {"A": "1, 2\n2, 1\n3, 4\n", "graph_indicator": "1\n1\n2\n2\n2\n"}
    files |= {"graph_labels": "-1\n1\n", "node_labels": "0\n1\n0\n0\n2\n"}
    (folder := tmp_path / "S").mkdir()
    with zipfile.ZipFile(tmp_path / "S.zip", "w") as packed:
        for part, text in files.items():
            (folder / f"S_{part}.txt").write_text(text)
            packed.writestr(f"S//S_{part}.txt", text)
    for path in (folder, tmp_path / "S.zip"):
        found = load(path, ReadOptions(items="graphs"))
        assert (found.graph.members.tolist(), found.graph.num_edges) == ([0, 0, 1, 1, 1], 2)
        assert list(found.items.labels) == ["-1", "1"]
    (folder / "S_A.txt").write_text("1, 2\n2, 3\n")
    with pytest.raises(InputError, match="line 2: the edge joins two graphs"):
        load(folder)


def test_the_halves_are_the_published_ones(real):
    sparse, dense = real("proteins-sparse"), real("proteins-dense")
    assert [len(half.items.labels) for half in (sparse, dense)] == [556, 557]
    assert (sparse.items.labels.codes == 0).mean() == pytest.approx(0.761, abs=1e-3)
