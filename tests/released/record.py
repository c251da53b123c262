"""Records a release: python tests/released/record.py COMMIT, with that commit installed.

It writes the folder COMMIT beside this file. A recorded folder is never written again.
"""

import json
import os
import pickle
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import scenes

from cp_benchmark import cli
from cp_plugins import Graph, GraphAdapter, LabelledGraph, make_registry
from cp_plugins.graph.synthetic import graph_set, pair_for, shifted_pair
from cp_plugins.training import checkpoint

ROOT = Path(__file__).absolute().parents[2]
PAGES = ("README.md", "docs/guide.md", "docs/research.md", "docs/reference.md", "docs/plugins.md")
PLUGINS = ("board.py", "centroids.py", "confusion.py", "sizes.py", "heat-plugin/cpgda_heat.py")
SUITES = ("compare.toml", "shift.toml")


def models():
    """The choices for every method, backbone, loss and form of the features."""
    registry = make_registry()
    head = registry.get("head", "node")
    for_nodes = [n for n in registry.names("method") if registry.get("method", n).takes(head)]
    cases = {name: {"method": name} for name in for_nodes}
    cases |= {f"plain-{name}": {"backbone": name} for name in registry.names("backbone")}
    cases |= {f"plain-{name}": {"align": name} for name in registry.names("alignment")}
    for name in dict.fromkeys(("rows", "tfidf", *registry.names("encoding"))):
        for method in ("plain", "acdne", "deepwalk"):
            cases[f"{method}-{name}"] = {"method": method, "params": {"features": name}}
    return cases


def words(data):
    x = np.maximum(data.graph.matrix - 1.5, 0).round(1)
    links = data.graph.links.tocoo()
    edges = np.stack([links.row, links.col])
    return {"x": x, "edges": edges}, LabelledGraph(Graph(x, edges), 2 * data.y + 1)


def lines(content):
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    return "{\n" + ",\n".join(entries) + "\n}\n"


def record_scenes(folder):
    (folder / "graphs").mkdir()
    (folder / "scenes").mkdir()
    for kind in ("nodes", "labels", "graphs"):
        third = graph_set(30, seed=2) if kind == "graphs" else pair_for(kind, 50)[1]
        for number, data in enumerate([*pair_for(kind, 60), third]):
            np.savez_compressed(folder / "graphs" / f"{kind}-{number}", **scenes.arrays_of(data))
    for number, data in enumerate(scenes.graphs_of(folder, "nodes")):
        arrays = scenes.arrays_of(data) | {"y": data.y + data.graph.matrix[:, 0].astype(float)}
        np.savez_compressed(folder / "graphs" / f"numbers-{number}", **arrays)
    expected, estimates = {}, {}
    for name, (kind, _) in scenes.FITS.items():
        model = scenes.fitted(folder, name)
        model.save(folder / "scenes" / f"{name}.pt")
        if "number" in name or "one-graph" in name:
            (folder / "scenes" / f"{name}.pickle").write_bytes(pickle.dumps(model))
        for number, graph in enumerate(scenes.graphs_of(folder, kind)):
            expected[f"{name} {number}"] = model.predict_proba(graph)
            estimates[f"{name} {number}"] = model.assess(graph)["estimate"]
    np.savez_compressed(folder / "scenes.npz", **expected)
    (folder / "estimates.json").write_text(lines(estimates))


def record_checkpoints(folder):
    """A killed fit's file, and the losses of the same fit when it is not killed."""

    def kill(epoch):
        if epoch.number == scenes.KILLED_AT:
            raise KeyboardInterrupt

    checkpoint.SECONDS, losses = 0, {}
    for method in scenes.CHECKPOINTS:
        losses[method] = scenes.batched(folder, method, None).history_.losses
        with suppress(KeyboardInterrupt):
            scenes.batched(folder, method, folder / f"{method}.checkpoint", [kill])
    (folder / "losses.json").write_text(lines(losses))


def command(line):
    assert cli.main(line.split()) == 0, line


def write_tables(name, tables):
    Path(name).mkdir()
    for table, frame in tables.items():
        frame.to_csv(f"{name}/{table}.csv", index=False)


def record_results(folder):
    """Paths are relative, so that the files name no machine."""
    (folder / "tables").mkdir()
    os.chdir(folder / "tables")
    for seed, name in enumerate(("old", "new", "later")):
        nodes, edges = scenes.customers(seed, f"202{2 * seed}-01-01")
        write_tables(name, {"nodes": nodes, "edges": edges})
    nodes, edges = scenes.customers(0, "2020-01-01")
    nodes.loc[nodes.joined >= "2020-08-01", "label"] = None
    write_tables("members", {"nodes": nodes, "edges": edges})
    write_tables("shop", scenes.shop())
    Path("known.csv").write_text("id,label\nc1-0,left\nc1-1,stayed\n")
    command("data shop --write-schema shop.toml")
    for name, (arguments, graph) in scenes.RESULTS.items():
        command(f"label {arguments} --set epochs=6 --out {name}")
        command(f"predict {name} {graph} --out {name}.csv")
        shutil.rmtree(f"{name}/report")

    command("tune --source old --target new --set epochs=6 --set hidden=8 --trials 2 --out study")
    for plot in Path("study").glob("*.png"):
        plot.unlink()
    Path("study/study.db.lock").unlink()
    Path("suite.toml").write_text(scenes.SUITE)
    command("bench suite.toml --out suite")
    for run in Path("suite/runs").iterdir():
        run.write_text(run.read_text().replace(f"{Path.cwd()}/", ""))


def record_programs(folder):
    """The code that the docs show, and the example plugins and suites."""
    for name in (*PLUGINS, *SUITES):
        (folder / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "examples" / name, folder / "examples" / name)
    for page in PAGES:
        blocks = re.findall(r"(?s)```(?:sh|python)\n.*?```\n", (ROOT / page).read_text("utf-8"))
        (folder / Path(page).name).write_text("\n".join(blocks), "utf-8")


def main(folder):
    (folder / "models").mkdir(parents=True)
    record_programs(folder / "programs")
    (_, source), (arrays, target) = map(words, shifted_pair(40, 16, 3))
    np.savez_compressed(folder / "graph.npz", **arrays)
    expected = {}
    for name, choices in models().items():
        declared = GraphAdapter(**choices).recipe().declared
        sizes = ("embedding", "units", "middle", "rounds", "base_epochs")
        small = {key: 4 for key in declared if key.endswith(sizes)}
        params = {"epochs": 6, "hidden": 8, "lr": 0.05, **small, **choices.get("params", {})}
        model = GraphAdapter(**choices | {"params": params}, device="cpu").fit(source, target)
        model.save(folder / "models" / f"{name}.pt")
        expected[name] = model.predict_proba(target)
    np.savez_compressed(folder / "probabilities.npz", **expected)
    record_scenes(folder)
    record_checkpoints(folder)
    record_results(folder)


if __name__ == "__main__":
    main(Path(__file__).absolute().with_name(sys.argv[1]))
