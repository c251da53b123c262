"""Records a release: python tests/released/record.py COMMIT, with that commit installed.

It writes the folder COMMIT beside this file. A recorded folder is never written again.
"""

import ast
import inspect
import json
import os
import pickle
import pkgutil
import shutil
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import scenes
from surface import flags, signature

from cp_benchmark import cli
from cp_benchmark.suites import plan
from cp_plugins import Graph, GraphAdapter, LabelledGraph, make_registry
from cp_plugins.graph.synthetic import graph_set, pair_for, shifted_pair
from cp_plugins.training import checkpoint

PACKAGES = ("cp_plugins", "cp_baselines", "cp_benchmark")


def defined(module):
    """The public names that the module's own top level binds or exports."""
    names = list(getattr(module, "__all__", ()))
    for node in ast.parse(Path(module.__file__).read_text(encoding="utf-8")).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names += [n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)]
    return [name for name in names if not name.startswith("_")]


def surface():
    found = {}
    for package in PACKAGES:
        below = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        for path in (package, *(info.name for info in below)):
            if "._" in path:
                continue
            module = import_module(path)
            found[f"{path}:"] = None
            for name in defined(module):
                value = getattr(module, name)
                members = {name: value}
                if inspect.isclass(value) and value.__module__ == path:
                    own = (key for key in vars(value) if key == "__init__" or key[0] != "_")
                    members |= {f"{name}.{key}": getattr(value, key) for key in own}
                for key, member in members.items():
                    callable_ = inspect.isfunction(member) or inspect.ismethod(member)
                    found[f"{path}:{key}"] = signature(member) if callable_ else None
    return found


def models():
    """The choices for every method, backbone, loss and form of the features."""
    registry = make_registry()
    for_nodes = [
        name for name in registry.names("method") if not registry.get("method", name).items
    ]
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
    expected, estimates = {}, {}
    for name, (kind, _) in scenes.FITS.items():
        model = scenes.fitted(folder, name)
        model.save(folder / "scenes" / f"{name}.pt")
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
    for method in ("plain", "auto"):
        losses[method] = scenes.batched(folder, method, None).history_.losses
        with suppress(KeyboardInterrupt):
            scenes.batched(folder, method, folder / f"{method}.checkpoint", [kill])
    (folder / "losses.json").write_text(lines(losses))


def record_result(folder):
    """Paths are relative, so that the result names no machine."""
    (folder / "tables").mkdir()
    os.chdir(folder / "tables")
    for seed, name in enumerate(("old", "new", "later")):
        Path(name).mkdir()
        nodes, edges = scenes.customers(seed, f"202{2 * seed}-01-01")
        nodes.to_csv(f"{name}/nodes.csv", index=False)
        edges.to_csv(f"{name}/edges.csv", index=False)
    Path("known.csv").write_text("id,label\nc1-0,left\nc1-1,stayed\n")
    cli.main(["label", "old", "new", "--known", "known.csv", "--set", "epochs=6"])
    cli.main(["predict", "result", "later", "--out", "later.csv"])
    shutil.rmtree("result/report")


def main(folder):
    (folder / "models").mkdir(parents=True)
    (folder / "surface.json").write_text(lines(surface()))
    (folder / "flags.json").write_text(lines(flags()))
    keys = {name: plan.make_plan(name).cells for name in plan.BUILT_IN}
    keys = {name: sorted({k for cell in cells for k in cell.runs}) for name, cells in keys.items()}
    (folder / "keys.json").write_text(lines(keys))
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
        if name in ("plain", "plain-tfidf", "acdne-rows", "cp-plus", "udagcn"):
            (folder / "models" / f"{name}.pickle").write_bytes(pickle.dumps(model))
    np.savez_compressed(folder / "probabilities.npz", **expected)
    record_scenes(folder)
    record_checkpoints(folder)
    record_result(folder)


if __name__ == "__main__":
    main(Path(__file__).absolute().with_name(sys.argv[1]))
