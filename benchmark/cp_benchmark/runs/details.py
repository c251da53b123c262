"""The content of ``details.json``: what only the report shows."""

from functools import singledispatch
from typing import Any

import numpy as np

from cp_benchmark.data.forecasts.wording import YES
from cp_benchmark.runs import backtest, numbers, scoring
from cp_benchmark.runs.forecasts import Forecasted
from cp_benchmark.runs.numbers import NumberPrediction
from cp_benchmark.runs.prediction import Prediction
from cp_benchmark.runs.reasons import reasons
from cp_benchmark.runs.timeline import timeline
from cp_plugins import storage
from cp_plugins.errors import ConfigError
from cp_plugins.graph.items import count_items, induced
from cp_plugins.graph.labels import single
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import has_many_nodes, neighbourhood

_POINTS = 1000  # of each graph, in the plot of the embeddings
_LEAST_SURE = 20  # rows that the report lists
_EXPLAINED = 5
_FEWEST_HELD = 120  # labels, which make three bins


def _least_sure(prediction: Prediction) -> list[list[Any]]:
    """Row, label, its probability, the runner-up and its probability. No id is kept."""
    task, p = prediction.task, prediction.probabilities
    decided = prediction.model.head_.decided(np.log(p + 1e-30))
    top = np.argsort(-decided, axis=1, kind="stable")[:, :2]
    first, second = np.take_along_axis(p, top, 1).astype(float).T
    rows = np.flatnonzero(task.in_play)
    rows = rows[np.argsort(np.abs(first - second)[rows], kind="stable")[:_LEAST_SURE]]
    return [
        [int(k), task.classes[top[k, 0]], first[k], task.classes[top[k, 1]], second[k]]
        for k in rows[~np.isin(rows, prediction.known)]
    ]


def _likeliest(prediction: Prediction) -> list[list[Any]]:
    """Row, the class that is sought, and its probability."""
    if (positive := prediction.positive) is None:
        return []
    name = prediction.task.classes[positive]
    p = prediction.probabilities[:, positive]
    return [[int(k), name, float(p[k])] for k in prediction.likeliest(_LEAST_SURE)]


def _gains(prediction: Prediction) -> list[Any]:
    """Held-out rows by their probability of the class that is sought, or of the rarer of two."""
    reference, positive = prediction.model.reference(), prediction.positive
    if reference is None or not prediction.model.recipe().head.exclusive:
        return []
    held = reference.state
    if positive is None and len(held.shares) == 2:
        positive = int(held.shares.argmin())
    if positive is None or len(held.labels) < _FEWEST_HELD:
        return []
    return [
        prediction.task.classes[positive],
        backtest.bins(held.held[:, positive], held.labels == positive),
    ]


def _projection(prediction: Prediction, labels: np.ndarray) -> dict[str, Any] | None:
    """Some nodes of both graphs on their embeddings' first two principal axes."""
    rng, model, task = np.random.default_rng(0), prediction.model, prediction.task
    sides = {}
    if model.parents_ or task.whole:
        return None
    try:
        for domain, graph in (("source", task.source.graph), ("target", task.target)):
            rows = rng.permutation(count_items(graph))
            if task.split is not None:
                rows = rows[task.split.rows[rows] == (domain == "target")]
            rows = rows[:_POINTS]
            places = rows
            if has_many_nodes(graph):
                nodes = neighbourhood(graph, rows, 100 * _POINTS, rng)[0]
                graph, places = induced(graph, nodes), np.searchsorted(nodes, rows)
            elif graph.pairs is not None and is_large(graph.num_nodes):
                rows, places = np.sort(rows), np.arange(len(rows))
                nodes = neighbourhood(graph, graph.pairs[:, rows].ravel(), 100 * _POINTS, rng)[0]
                graph = induced(graph, nodes, rows)
            sides[domain] = rows, model.embed(graph, domain)[places]  # type: ignore[arg-type]
    except ConfigError:  # a bridged model may give no source embedding
        return None
    pooled = np.vstack([points for _, points in sides.values()])
    axes = np.linalg.svd(pooled - pooled.mean(0), full_matrices=False)[2].take(
        [0, 1], 0, mode="wrap"
    )
    classes = {"source": single(task.source.y), "target": single(labels)}
    return {
        domain: {
            "points": ((points - pooled.mean(0)) @ axes.T).astype(float).round(4).tolist(),
            "classes": classes[domain][rows].tolist(),
        }
        for domain, (rows, points) in sides.items()
    }


@singledispatch
def _drawn(prediction: Prediction) -> dict[str, Any]:
    task, model = prediction.task, prediction.model
    labels = model.head_.decode(prediction.probabilities)
    truth = task.without(prediction.known).truth
    return {
        "confusion": scoring.confusion(truth, labels, len(task.classes)),
        "projection": _projection(prediction, labels),
        "least_sure": _least_sure(prediction) if model.recipe().head.kind.takes_known else [],
        "likeliest": _likeliest(prediction),
        "reasons": reasons(prediction, prediction.likeliest(_EXPLAINED)),
        "gains": _gains(prediction),
        "timeline": timeline(task, model, prediction.probabilities),
    }


@_drawn.register
def _of_numbers(prediction: NumberPrediction) -> dict[str, Any]:
    return {"numbers": numbers.details(prediction.task, prediction)}


@_drawn.register
def _of_forecast(prediction: Forecasted) -> dict[str, Any]:
    """Its entries start with a place in the table of predictions, which is sorted."""
    rows, table = prediction.order[:_LEAST_SURE], prediction.table()
    name, column = (YES, f"p_{YES}") if f"p_{YES}" in table else ("mean", "mean")
    top = [[place, name, float(table[column][place])] for place in range(len(rows))]
    return {"likeliest": top, "reasons": reasons(prediction, rows)}


def details_of(prediction: Prediction) -> dict[str, Any]:
    return {
        **storage.stamp("details"),
        "oracle": prediction.model.oracle_,
        "losses": prediction.model.history_.losses,
        "known": len(prediction.known),
        "moved": prediction.task.drift.moved,
        **_drawn(prediction),
    }
