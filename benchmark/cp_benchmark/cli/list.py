"""``cpgda list``."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from cp_benchmark.cli import display
from cp_plugins.registry import make_registry
from cp_plugins.registry.hooks import KINDS
from cp_plugins.registry.params import shared_params
from cp_plugins.registry.specs import Spec


def _entry(spec: Spec, origin: str) -> dict[str, Any]:
    entry = {key: value for key, value in vars(spec).items() if key != "factory"}
    return entry | {"params": [asdict(param) for param in spec.params], "plugin": origin}


def _settings(entry: dict[str, Any]) -> str:
    own = {param["name"]: param["default"] for param in entry["params"]}
    weight = {"weight": entry["weight"]} if "weight" in entry else {}
    return " ".join(f"{k}={v}" for k, v in (own | weight | entry.get("defaults", {})).items())


def main(args: Namespace) -> dict[str, Any]:
    registry, answer = make_registry(args.plugin), {}
    for kind in KINDS:
        entries = answer[f"{kind}s"] = [
            _entry(registry.get(kind, name), registry.origins[kind, name])
            for name in registry.names(kind)
        ]
        if not args.json:
            rows = [[entry["name"], entry["summary"], _settings(entry)] for entry in entries]
            display.table(f"{kind.capitalize()}s", ["Name", "What it is", "Defaults"], rows)
    shared = shared_params(aligning=True)
    if not args.json:
        rows = [[param.name, param.help, param.default] for param in shared]
        display.table("Parameters of all methods", ["Name", "What it is", "Default"], rows)
    return answer | {"params": [asdict(param) for param in shared], "broken": registry.broken}
