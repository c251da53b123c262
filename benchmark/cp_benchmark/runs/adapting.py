"""Saved models adapted to a graph without their sources, as a result like any other."""

import copy
import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cp_benchmark.data.freezing import thawed
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.schema import join_schemas
from cp_benchmark.runs import metadata, runner
from cp_benchmark.runs.applying import Applied
from cp_plugins.adapter import GraphAdapter, parents
from cp_plugins.errors import AdaptationWarning
from cp_plugins.training.stages import Progress


def adapt(
    models: Mapping[str, GraphAdapter],
    graph: Any,
    options: ReadOptions,
    answers: Any = None,
    progress: Progress | None = None,
    **choices: Any,
) -> runner.Outcome:
    """``models`` are by name, and ``choices`` go to ``GraphAdapter.adapt``."""
    start = time.perf_counter()
    first, *others = models.values()
    classes, _, names = parents.joined_classes([first, *others])
    schema = join_schemas([thawed(metadata.schema_of(model)) for model in models.values()])
    names = names or list(map(str, classes))
    reader = copy.copy(first)
    reader.metadata_ = first.metadata_ | {"schema": schema, "classes": names}
    applied = Applied.reading(reader, graph, options, measure=True)
    handed = applied.read(answers, "known")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # they go into the result
        labels = {node: classes[number] for node, number in handed.items()}
        model = first.adapt(
            applied.graph, others, known=labels or None, progress=progress, **choices
        )
    task = applied.task(handed)
    task = replace(
        task,
        names=(" + ".join(models), task.names[1]),
        sources=dict.fromkeys(models, task.source) if others else {},
        options=replace(applied.options, features=()),
    )
    fitted = runner.finished(task, model, start)
    outcome = runner.conclude(task, fitted, [runner.score(task, fitted)], None)
    hashes = outcome.result["data_hashes"]
    outcome.result["data_hashes"] = {k: v for k, v in hashes.items() if not k.startswith("source")}
    return outcome
