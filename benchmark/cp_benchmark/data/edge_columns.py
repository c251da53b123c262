"""Features from the edges' own columns: summed up for each node, and times as seen from the ends.

A plan is plain JSON, which a schema keeps under ``edges``, so that any later graph gets the same.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.columns.dates import days_in
from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import tidy
from cp_plugins.errors import InputError, listed

Plan = dict[str, Any]
Columns = Iterator[tuple[str, np.ndarray]]

TIME_NAME = re.compile(r"(.*[_-])?(timestamp|time|datetime|date|ts|at|year|step)")
"""A column of numbers with such a name is taken for points in time."""
_VALUES = 6  # of a category, the commonest
_COVERED = 0.2  # of the edges, by those values; otherwise it holds names or free text
_FEW_COLUMNS = 10  # more get only their means


def _cells(dataset: Dataset, name: str) -> Cells:
    assert dataset.edges is not None
    table = table_of(
        f"{dataset.name}'s edges", dataset.edges.ends.shape[1], None, None, dataset.edges.columns
    )
    return Cells(replace(table, date_order=dataset.date_order), name, [])


def _entry(cells: Cells, options: ReadOptions) -> dict[str, Any] | None:
    if pd.Series(cells.column).nunique() < 2:
        return None
    if cells.numeric:
        is_time = TIME_NAME.fullmatch(cells.name) or cells.name == tidy(options.time or "")
        return {"kind": "time" if is_time else "number"}
    if days_in(cells) is not None:
        return {"kind": "date"}
    shares = dict(list(cells.common_shares.items())[:_VALUES])
    return {"kind": "category", "values": list(shares)} if sum(shares.values()) > _COVERED else None


def plan_for(datasets: Sequence[Dataset], options: ReadOptions, notes: list[str]) -> Plan | None:
    """For the columns that all these graphs' edges have. The first decides what each one is."""
    each = [list(d.edges.columns) if d.edges and d.edges.ends.size else [] for d in datasets]
    names = [name for name in each[0] if all(name in own for own in each)]
    names = [name for name in names if name not in map(tidy, options.ignore)]
    entries = {}
    for name in names if options.edge_columns else ():
        try:
            entries[name] = _entry(_cells(datasets[0], name), options)
        except InputError as error:
            notes.append(str(error))
    columns = [{"name": name, **entry} for name, entry in entries.items() if entry]
    if datasets[0].items is None:
        used = [column["name"] for column in columns]
        if unused := sorted({name for own in each for name in own} - {*used}):
            notes.append(
                f"ignored the columns {', '.join(unused)} of the edges: they are constant, free "
                "text, or not in every graph"
            )
        notes += [f"each node gets a summary of its edges' {listed(used)}"] if used else []
    return {"directed": datasets[0].graph.flow is not None, "columns": columns} if columns else None


def _values(dataset: Dataset, column: dict[str, Any]) -> Any:
    name = column["name"]
    if dataset.edges is None or name not in dataset.edges.columns:
        raise InputError(f"{dataset.name}'s edges lack the column {name!r}, which the model needs")
    if not dataset.edges.ends.size:
        return np.zeros(0)
    cells = _cells(dataset, name)
    if cells.blank.all():
        return np.full(len(cells.blank), np.nan)
    if column["kind"] == "category":
        return np.asarray(cells.column, object)
    values = days_in(cells) if column["kind"] == "date" else cells.column
    if not isinstance(values, np.ndarray):
        held = "dates" if column["kind"] == "date" else "numbers"
        raise InputError(f"{dataset.name}: the edges' column {name!r} had {held} in training")
    return values.astype(float)


def _by_node(owners: np.ndarray, values: np.ndarray, how: str, nodes: int) -> np.ndarray:
    return pd.Series(values, dtype=float).groupby(owners).agg(how).reindex(range(nodes)).to_numpy()


def _of_nodes(dataset: Dataset, plan: Plan) -> Columns:
    values = {column["name"]: _values(dataset, column) for column in plan["columns"]}
    assert dataset.edges is not None
    nodes = dataset.graph.num_nodes
    ends = dataset.edges.ends
    sides = {"edges out": ends, "edges in": ends[::-1]}
    if not plan["directed"]:
        sides = {"edges": np.hstack([ends, ends[::-1]])}
    summaries = ("mean", "min", "max") if len(values) <= _FEW_COLUMNS else ("mean",)
    for side, (own, other) in sides.items():
        yield f"{side}: count", np.bincount(own, minlength=nodes).astype(float)
        for column in plan["columns"]:
            name = column["name"]
            cells = np.resize(values[name], len(own))
            if column["kind"] == "category":
                for value in column["values"]:
                    share = _by_node(own, cells == value, "mean", nodes)
                    yield f"{side}: share with {name} = {value}", share
            elif column["kind"] == "number":
                yield from (
                    (f"{side}: {how} {name}", _by_node(own, cells, how, nodes)) for how in summaries
                )
            else:
                born = _by_node(ends.ravel(), np.tile(values[name], 2), "min", nodes)
                first, last = (_by_node(own, cells, how, nodes) for how in ("min", "max"))
                yield f"{side}: span of {name}", last - first
                yield f"{side}: own age by {name}", _by_node(own, cells - born[own], "mean", nodes)
                ages = _by_node(own, cells - born[other], "mean", nodes)
                yield f"{side}: other ends' age by {name}", ages


def _of_edges(ends: np.ndarray, times: np.ndarray, name: str) -> Columns:
    """Each edge's place in the history of its two ends. None of it depends on the calendar."""
    events = pd.DataFrame({"node": ends.ravel(), "time": np.tile(times, 2)})
    # Edges at the same moment get the same values, whichever is listed first.
    moments = events.groupby(["node", "time"]).size().rename("count").reset_index()
    by_node = moments.groupby("node")
    history = {
        "age": moments["time"] - by_node["time"].transform("min"),
        "earlier edges": by_node["count"].cumsum() - moments["count"],
        "gap before": by_node["time"].diff(),
        "gap after": -by_node["time"].diff(-1),
    }
    found = events.merge(moments.assign(**history), "left", on=["node", "time"])
    for what in history:
        for end, values in zip(
            ("source", "target"), np.split(found[what].to_numpy(float), 2), strict=True
        ):
            yield f"{end}'s {what} by {name}", values
    earliest = pd.Series(times).groupby(list(ends)).min()
    reverse = earliest.reindex(pd.MultiIndex.from_arrays(ends[::-1])).to_numpy()
    yield f"wait for the reverse by {name}", reverse - times


def with_edge_features(dataset: Dataset, plan: Plan | None) -> Dataset:
    """Their names have a space, which no column of a file has once it is read."""
    if plan is None:
        return dataset
    dataset = replace(
        dataset, columns={**(dataset.columns or {}), **dict(_of_nodes(dataset, plan))}
    )
    if dataset.items is None or dataset.edges is None:
        return dataset
    own = dict(dataset.items.columns or {})
    for column in plan["columns"]:
        if column["kind"] in ("time", "date"):
            own |= _of_edges(dataset.edges.ends, _values(dataset, column), column["name"])
    return replace(dataset, items=replace(dataset.items, columns=own))
