"""Reads a graph by name or from any supported path. Nothing here unpickles a file."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from cp_benchmark.data import named
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers import (
    folder,
    graph_files,
    matrices,
    objects,
    published,
    sql,
    tu,
    workbooks,
)
from cp_benchmark.data.readers.classes import with_tidy_classes
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.quantities import as_asked
from cp_plugins.errors import InputError, InputWarning, unknown
from cp_plugins.registry import Registry, make_registry

__all__ = ["ReadOptions", "load"]
_FOR_TABLES = (
    "id_column",
    "label_column",
    "source_column",
    "target_column",
    "weight_column",
    "categorical",
    "merge",
    "decimal",
    "encoding",
)


def load(
    graph: Any,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    role: str = "graph",
) -> Dataset:
    """A registered name wins over a path; write ``./NAME`` for a folder of the same name.

    A graph that is an object is called ``role`` in messages.
    """
    options = options or ReadOptions()
    if isinstance(graph, Dataset):
        return graph
    registry = registry or make_registry()
    from cp_benchmark.data.forecasts.reading import read_forecast  # these use this folder's readers
    from cp_benchmark.data.tables import kinds, reading, sources

    name = sql.public_name(graph) if isinstance(graph, str | os.PathLike) else role
    if options.forecast:
        dataset = read_forecast(name, graph, options)
    elif options.at:
        raise InputError("--at is for a model of cpgda forecast. To freeze tables, pass --as-of")
    elif not named.is_named(graph, registry) and sources.is_database(graph, options):
        dataset = reading.read_database(name, graph, options)
    else:
        dataset = _load(graph, options, registry, role)
        if dataset.quiet or dataset.columns is None:
            dataset = _late_options(dataset, options)
    if dataset.database is None and (kind := kinds.labelled_kind(dataset, options)):
        dataset = kinds.by_kind(dataset, kind, options)
    if dataset.database is None:
        if (options.as_of or options.layout) and not kinds.has_dated_edges(dataset):
            raise InputError(
                f"--as-of and --schema are for several tables or dated edges, and {dataset.name} "
                "is a graph without them"
            )
        if options.tables:
            raise InputError(f"--tables is for a database, and {dataset.name} is a graph")
    return _with_final_labels(dataset, options, _plugin_columns(registry))


def _with_final_labels(dataset: Dataset, options: ReadOptions, kinds: dict[str, Any]) -> Dataset:
    """With the labels of the type that is asked for, and these plugins' kinds of column."""
    dataset = replace(dataset, kinds=kinds or dataset.kinds)
    if dataset.items is None:
        return with_tidy_classes(as_asked(dataset, options), options)
    items = _with_final_labels(dataset.items, options, kinds)
    dataset = with_tidy_classes(dataset, options)
    return replace(dataset, items=replace(items, notes=[]), notes=dataset.notes + items.notes)


def _late_options(dataset: Dataset, options: ReadOptions) -> Dataset:
    """A named graph or a matrix is read without them. Those that still can act, and no other is
    passed over in silence."""
    ignored = {name for name in dataset.columns or {} if name in options.unread}
    if ignored:
        dataset = replace(
            dataset, columns={k: v for k, v in (dataset.columns or {}).items() if k not in ignored}
        )
    idle = [key for key in _FOR_TABLES if getattr(options, key)]
    if options.unread - ignored:
        idle.append("ignore")
    if idle and not options.features:
        flags = ", ".join(f"--{key.replace('_', '-')}" for key in idle)
        warnings.warn(
            f"{flags}: no effect on {dataset.name}, which is not read from tables",
            InputWarning,
            stacklevel=3,
        )
    return dataset


def _plugin_columns(registry: Registry) -> dict[str, Any]:
    specs = [registry.get("column", name) for name in registry.names("column")]
    return {spec.name: spec.build() for spec in specs if registry.is_outside(spec)}


def _load(graph: Any, options: ReadOptions, registry: Registry, role: str) -> Dataset:
    if not isinstance(graph, str | os.PathLike):
        return objects.read_object(role, graph, options)
    if named.is_named(graph, registry):
        return named.build(str(graph), registry)
    path = Path(graph).expanduser()
    try:
        if not str(graph) or not path.exists():
            no_name = unknown("dataset", str(graph), registry.names("dataset"))
            raise InputError(f"no such file or folder, and {no_name}")
        return _read(str(graph), path, options)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _read(name: str, path: Path, options: ReadOptions) -> Dataset:
    if path.is_dir():
        if folder.find(path, "nodes") or folder.find(path, "edges"):
            return folder.read_folder(name, path, options)
        dataset = tu.read_folder(name, path) or published.read_pygda(name, path)
        if dataset is None:
            raise InputError(
                f"{path} holds no graph: expected nodes.csv and edges.csv (or .tsv, .parquet), "
                "a TU data set, or one of PyGDA's raw layouts"
            )
        return dataset
    if path.suffix.lower() in graph_files.KINDS:
        return graph_files.read_graph_file(name, path, options)
    if workbooks.is_workbook(path):
        nodes, edges = folder.sheets_of(path)
        if edges is None:
            raise InputError(f"{path} has no sheet named Edges")
        return folder.read_tables(name, nodes, edges, options)
    if path.suffix.lower() in folder.TABLES:
        return folder.read_tables(name, None, path, options)
    if path.suffix.lower() == ".zip":
        return tu.read_zip(name, path)
    readers = {".mat": matrices.read_mat, ".npz": matrices.read_npz}
    if path.suffix.lower() not in readers:
        raise InputError(
            f"{path} is not a graph: give a folder with nodes.csv and edges.csv, an edge list, "
            "or a .mat, .npz, .graphml, .gexf, .gml, .xlsx, SQLite, DuckDB or TU .zip file. "
            "Pickled formats such as .pt are never opened"
        )
    return readers[path.suffix.lower()](name, path, options.items)
