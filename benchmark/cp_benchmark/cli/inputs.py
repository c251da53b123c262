"""No output may replace an input, with ``--overwrite`` or without."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from cp_plugins.errors import InputError

_FILES = ("known", "calibrate", "layout", "plugin", "config")
_GRAPHS = ("source", "target", "graph", "other")
_RESULT = ("result.json", "model.pt", "predictions.csv", "details.json")
_STUDY = ("trials.csv",)  # its config.json may be given, to resume it
_GRAPH_TABLES = ("nodes", "edges", "vertices", "relationships", "links", "graphs")


def _paths(args: Namespace, names: tuple[str, ...]) -> Iterator[Path]:
    for value in (getattr(args, name, None) for name in names):
        values = value if isinstance(value, list) else [value]
        yield from (Path(own).expanduser() for own in values if own)


def _tables(folder: Path) -> list[Path]:
    """A graph's own, or else all of a database's."""
    entries = list(folder.iterdir())
    own = [path for path in entries if path.name.lower().partition(".")[0] in _GRAPH_TABLES]
    return [part for path in own or entries for part in (path, *path.glob("*"))]


def _inputs(args: Namespace) -> Iterator[Path]:
    yield from _paths(args, _FILES)
    for path in _paths(args, ("model",)):
        yield path / "model.pt" if path.is_dir() else path
    for path in _paths(args, _GRAPHS):
        yield from _tables(path) if path.is_dir() else [path]


def _outputs(args: Namespace) -> list[Path]:
    paths = list(_paths(args, ("out", "write_schema")))
    if args.command in ("label", "forecast", "run", "adapt", "tune"):
        names = (*_RESULT, *_STUDY) if args.command == "tune" else _RESULT
        return [out / name for out in paths for name in names]
    return paths


def check(args: Namespace) -> None:
    for out in filter(Path.is_file, _outputs(args)):
        if any(path.is_file() and path.samefile(out) for path in _inputs(args)):
            raise InputError(
                f"{out} is an input too, and would be lost. Choose another name for the output"
            )
