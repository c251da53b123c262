"""Registers the named graphs. Heavy imports wait until one is loaded."""

from functools import partial
from typing import Any

from cp_plugins.registry.hooks import hookimpl
from cp_plugins.registry.specs import DatasetSpec

SYNTHETIC = ("synthetic-source", "synthetic-target")
_CITATION = {"acmv9": "ACM", "citationv1": "Microsoft Academic Graph", "dblpv7": "DBLP"}
_TWITCH = {"de": "DE", "en": "ENGB", "es": "ES", "fr": "FR", "pt": "PTBR", "ru": "RU"}
_AIRPORT = ("brazil", "europe", "usa")
_SHIFTS: dict[str, dict[str, Any]] = {
    "base": {},
    "features": {"shift": 2.0},
    "structure": {"degree": 14, "homophily": 0.55},
    "balance": {"shift": 0.5, "prior": (0.55, 0.25, 0.15, 0.05)},
    "heterophily-source": {"homophily": 0.1, "signal": 2.5},
    "heterophily-target": {"homophily": 0.1, "signal": 2.5, "shift": 1.0},
}


def _published(name: str, reader: str, *files: str) -> Any:
    from cp_benchmark.data.download import fetch
    from cp_benchmark.data.readers import matrices, published

    read = matrices.read_mat if reader == "mat" else getattr(published, f"read_{reader}")
    return read(name, *fetch(files))


def _pair(side: int) -> Any:
    from cp_plugins.graph.synthetic import shifted_pair

    return shifted_pair()[side]


def _shifted(name: str) -> Any:
    from cp_plugins.graph.synthetic import generate

    return generate(**_SHIFTS[name], seed=list(_SHIFTS).index(name), world=1)


def _real(name: str, summary: str, reader: str, *files: str) -> DatasetSpec:
    return DatasetSpec(name, partial(_published, name, reader, *files), summary)


@hookimpl
def cp_datasets() -> list[DatasetSpec]:
    specs = [
        _real(name, f"Citations in {origin}", "mat", f"citation/{name}.mat")
        for name, origin in _CITATION.items()
    ]
    for short, code in _TWITCH.items():
        files = (f"edges/{code}_edges.csv", f"features/{code}.json", f"target/{code}_target.csv")
        paths = [f"twitch/{file}" for file in files]
        specs.append(_real(f"twitch-{short}", f"Twitch friendships, {code}", "twitch", *paths))
    for place in _AIRPORT:
        paths = [f"airport/{place}-airports.edgelist", f"airport/labels-{place}-airports.txt"]
        specs.append(_real(f"airport-{place}", "Flights between airports", "airport", *paths))
    specs += [
        DatasetSpec(name, partial(_pair, side), "Generated; the pair that a bare run uses")
        for side, name in enumerate(SYNTHETIC)
    ]
    return specs + [
        DatasetSpec(f"synthetic-{name}", partial(_shifted, name), "Generated; one kind of shift")
        for name in _SHIFTS
    ]
