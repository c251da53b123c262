"""For the top of a list: the few features that speak most for each row."""

import numpy as np
import pandas as pd

from cp_benchmark.data.columns import KINDS
from cp_benchmark.data.schema import feature_names
from cp_benchmark.runs.prediction import Prediction
from cp_plugins.encodings.tamed import dense
from cp_plugins.errors import ConfigError

_REASONS = 3
_MOST_ROWS = 50_000  # of a graph whose rows lean on each other; each explanation goes through all
_SAMPLE = 2000


def reasons(prediction: Prediction, rows: np.ndarray) -> list[str]:
    """Why each of these rows is likely to have the class that is sought, or a large number."""
    task, model = prediction.task, prediction.model
    graph, places = task.target, rows
    if not len(rows):
        return []
    if task.options.forecast:  # whose rows stand alone
        graph, places = graph.rows(rows), np.arange(len(rows))
    if task.schema["kind"] != "table" or task.database is None or graph.num_nodes > _MOST_ROWS:
        return []
    try:
        model.check_explains()
    except ConfigError:
        return []
    if any(field.get("kind") not in KINDS for field in task.schema["fields"]):  # a plugin's
        return []
    names = feature_names(task.schema, graph.num_features)
    usual = np.median(dense(task.target.matrix[:: 1 + task.target.num_nodes // _SAMPLE]), axis=0)
    found = []
    for place in places.tolist():
        explained = model.explain(graph, place)
        if len(explained.own) != len(names):
            return []
        is_for = task.options.numeric or explained.label == model.classes_[prediction.positive]
        cells = dense(graph.matrix[[place]])[0]
        parts = pd.Series(explained.own * (1 if is_for else -1))[cells != usual]
        best = parts[parts > 0].nlargest(_REASONS).index
        found.append(
            "; ".join(f"{names[k]} ({'high' if cells[k] > usual[k] else 'low'})" for k in best)
        )
    return found
