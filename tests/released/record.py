"""Records a release: python tests/released/record.py COMMIT, with that commit installed.

It writes the folder COMMIT beside this file. A recorded folder is never written again.
"""

import ast
import inspect
import json
import pickle
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from surface import flags, signature

from cp_benchmark.suites import plan
from cp_plugins import Graph, GraphAdapter, LabelledGraph, make_registry
from cp_plugins.synthetic import shifted_pair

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
    cases = {name: {"method": name} for name in registry.names("method")}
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
        small = {key: 4 for key in declared if key.endswith(("embedding", "units", "middle"))}
        params = {"epochs": 6, "hidden": 8, "lr": 0.05, **small, **choices.get("params", {})}
        model = GraphAdapter(**choices | {"params": params}, device="cpu").fit(source, target)
        model.save(folder / "models" / f"{name}.pt")
        expected[name] = model.predict_proba(target)
        if name in ("plain", "plain-tfidf", "acdne-rows", "cp-plus", "udagcn"):
            (folder / "models" / f"{name}.pickle").write_bytes(pickle.dumps(model))
    np.savez_compressed(folder / "probabilities.npz", **expected)


if __name__ == "__main__":
    main(Path(__file__).with_name(sys.argv[1]))
