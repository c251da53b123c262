"""Chooses a database's features once, as a plan that a model keeps, and makes them by that plan."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.known import are_numbers
from cp_benchmark.data.labelling import Labelling
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.tables import (
    aggregates,
    borrowing,
    measures,
    moments,
    relations,
    rhythms,
    screening,
    shares,
)
from cp_benchmark.data.tables.aggregates import Feature
from cp_benchmark.data.tables.database import Database
from cp_benchmark.data.tables.times import moment
from cp_benchmark.data.tables.views import View
from cp_plugins.errors import InputError, listed
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.large import is_large
from cp_plugins.heads.labels.numbers import tame_range

Plan = dict[str, Any]

_MOST = 250  # features
_MOST_IF_LARGE = 80
_REACHED = 0.3  # as often as a labelled row, a target row must have such labels near it
_CLASSES = 8  # the commonest get shares of their own
_FEW_LEVELS = 20  # a key with no more values is a category too
_SHARED_CATEGORY = 5  # values, from which a category's rows share their labels as a key's do


def frozen_at(plan: Plan, date: str | None, dataset: Dataset) -> Plan:
    """The plan with the tables frozen at another date, if one is given, or at ``none``."""
    if date is None or dataset.database is None:
        return plan
    return plan | {"as_of": None if date == "none" else moment(date, dataset.database, "--as-of")}


def _horizons(
    database: Database, as_of: float | None, source: Any, target: Any, delay: float
) -> Plan:
    """How far the target's rows lie beyond the tables' end, and beyond the last label."""
    if not database.is_dated:
        return {}
    times: Any = database.labelled.times
    end = float(np.nanmax(times[source]))
    last = float(np.nanmax(times[target], initial=end))
    longest = (end - float(np.nanmin(times))) / 2  # so that most training rows still see a past
    return {
        "horizon": 0.0 if as_of is None else float(np.clip(last - as_of, 0, longest)),
        "labels_end": float(np.nextafter(end, np.inf)),
        "label_horizon": float(np.clip(last - end - delay, 0, longest)),
    }


def _members(labels: np.ndarray, classes: int) -> np.ndarray:
    """Rows × classes: whether a row has that label."""
    return labels > 0 if labels.ndim > 1 else labels[:, None] == np.arange(classes)


def _as_numbers(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    if are_numbers(classes):
        return rankdata(labels)[:, None]
    members = _members(labels, len(classes))
    return members[:, np.argsort(-members.sum(0), kind="stable")[:_CLASSES]].astype(float)


def _targets(labels: np.ndarray, classes: Sequence[str], plan: Plan) -> dict[str, np.ndarray]:
    if are_numbers(classes):
        return {"mean label": labels.clip(*plan.get("bounds", (-np.inf, np.inf)))}
    members = _members(labels, len(classes))
    return {
        f"share of {name}": np.where(labelled(labels), members[:, classes.index(name)], np.nan)
        for name in plan["classes"]
    }


def _view(dataset: Dataset, plan: Plan, trained: np.ndarray) -> View:
    assert dataset.database is not None
    if missing := sorted(plan["measures"].keys() - dataset.database.sheets.keys()):
        raise InputError(f"{dataset.name} lacks the tables {listed(missing)}")
    return View(dataset.database, plan, dataset.node_ids, trained)


def _of_tables(view: View, plan: Plan) -> Iterator[Feature]:
    yield from aggregates.features(view, plan["measures"])
    yield from rhythms.features(view, plan["measures"])


def _of_labels(view: View, plan: Plan, labels: Any, classes: Sequence[str]) -> Iterator[Feature]:
    if plan["usual"]:
        targets = _targets(labels, classes, plan)
        yield from shares.features(view, targets, plan["usual"], plan["categories"])


def _own_columns(database: Database) -> tuple[list[str], list[str]]:
    """The labelled table's keys, which are no features; and its categories that act as keys."""
    main = database.labelled
    linked = {name for link in database.up(main.name) for name in link.columns}
    many = {name for name in linked if len(main.keys[name].categories) > _FEW_LEVELS}
    own_id = {*main.key} - linked if len(main.key) == 1 else set()
    keys = [name for name in main.columns if name in many | own_id and name != main.time]
    categories = [
        name
        for name, cells in main.columns.items()
        if isinstance(cells, pd.Categorical)
        and name not in (*linked, *main.key, *main.dates)
        and _SHARED_CATEGORY <= len(cells.categories) <= main.size / 2
    ]
    return keys, categories


def _of_known_labels(labels: np.ndarray, classes: Sequence[str]) -> Plan:
    plan: Plan = {"labelled": int(labelled(labels).sum())}
    if are_numbers(classes):
        plan["bounds"] = tame_range(labels[labelled(labels)])
    else:
        commonest = np.argsort(-_members(labels, len(classes)).sum(0), kind="stable")[:_CLASSES]
        if len(classes) == 2 and labels.ndim == 1:  # one share then gives the other
            commonest = commonest[1:]
        plan["classes"] = [classes[k] for k in commonest]
    usual = {name: float(np.nanmean(own)) for name, own in _targets(labels, classes, plan).items()}
    return plan | {"usual": usual}


def _reaching(offered: list[Feature], source: np.ndarray, target: np.ndarray) -> list[Feature]:
    """Without the ways to labels that the labelled rows have, and the target's lack."""
    lacking = []
    for feature in offered:
        if feature.name.startswith(shares.COUNT):
            has_some = feature.compute() > 0
            if has_some[target].mean() < _REACHED * has_some[source].mean():
                lacking.append(feature.name.removeprefix(shares.COUNT))
    return [feature for feature in offered if not feature.name.endswith(tuple(lacking))]


def plan_for(
    datasets: Sequence[Dataset], labelling: Labelling, options: ReadOptions, delay: float
) -> Plan:
    """``datasets`` has the source first and the target last. ``delay`` is that of a label."""
    database, other = datasets[0].database, datasets[-1].database
    assert database is not None and other is not None
    labels, target = labelling.training[0], labelling.target
    source = labelled(labels)
    as_of = None if options.as_of is None else moment(options.as_of, database, "--as-of")
    wanted = np.ones(other.labelled.size, bool) if target is None else target
    keys, categories = _own_columns(database)
    plan: Plan = {
        "as_of": as_of,
        **_horizons(database, as_of, source, source if target is None else target, delay),
        **moments.ages(database, source, other, wanted, as_of),
        "delay": delay,
        "grains": {name: sheet.grain for name, sheet in database.sheets.items()},
        "measures": {name: measures.choose(database, s) for name, s in database.sheets.items()},
        "keys": keys,
        "categories": categories,
        "usual": {},
        "related": options.edge_columns and not database.is_forecast,
    }
    view = _view(datasets[0], plan, source)
    if options.edge_columns:
        view.borrowed = plan["borrowed"] = borrowing.choose(database, view.rows_of_anchors)
        plan["categories"] += [
            name
            for name, entry in view.borrowed.items()
            if len(entry.get("values", ())) >= _SHARED_CATEGORY
        ]
    offered = []
    if target is not None and not database.is_forecast:
        plan |= _of_known_labels(labels, labelling.classes)
        offered = _reaching(list(_of_labels(view, plan, labels, labelling.classes)), source, target)
    offered += _of_tables(view, plan)
    most = _MOST_IF_LARGE if is_large(len(source)) or database.is_forecast else _MOST
    offered = list({own.name: own for own in offered}.values()) if options.edge_columns else []
    rows = np.flatnonzero(source)
    chosen = screening.kept(offered, most, rows, _as_numbers(labels[rows], labelling.classes))
    origins = {name: f"{own['table']}.{own['column']}" for name, own in view.borrowed.items()}
    origins |= {own.name: origins.get(own.origin, own.origin) for own in chosen}
    return plan | {"features": list(origins), "origins": origins}


def _computed(offered: Iterator[Feature], plan: Plan) -> dict[str, np.ndarray]:
    wanted = set(plan["features"])
    return {f.name: np.asarray(f.compute(), np.float32) for f in offered if f.name in wanted}


def with_features(dataset: Dataset, plan: Plan, trained: np.ndarray) -> Dataset:
    """All but those that read labels. ``trained`` is True for the rows that have one.

    Their names have a space, which no column of a file has once it is read.
    """
    view = _view(dataset, plan, trained)
    linked = {name for link in view.database.up(view.main.name) for name in link.columns}
    own = {
        name: view.main.keys[name] if name in linked - {*view.main.dates} else cells
        for name, cells in (dataset.columns or {}).items()
        if name not in plan["keys"]
    }
    own |= {name: view.column(name) for name in view.borrowed if name in plan["features"]}
    columns = own | _computed(_of_tables(view, plan), plan)
    graph = relations.graph_of(view) if plan["related"] else dataset.graph
    return replace(dataset, graph=graph, columns=columns, view=view)


def with_shares(
    dataset: Dataset, plan: Plan, labels: np.ndarray, classes: Sequence[str]
) -> Dataset:
    """After ``with_features``: those that rest on these labels, replacing any earlier ones."""
    found = _computed(_of_labels(dataset.view, plan, labels, classes), plan)
    return replace(dataset, columns={**(dataset.columns or {}), **found})


def without_features(plan: Plan, names: Collection[str]) -> Plan:
    features = [name for name in plan["features"] if name not in names]
    return plan | {"features": features, "origins": {k: plan["origins"][k] for k in features}}
