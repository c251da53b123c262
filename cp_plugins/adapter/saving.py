"""A fitted estimator as a JSON header and plain tensors, and back."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cp_plugins import __version__, migrations, storage
from cp_plugins.adapter import parents
from cp_plugins.adapter.state import FittedState, blank_reference
from cp_plugins.analysis.fingerprinted import FingerprintedLabels
from cp_plugins.analysis.known import KnownLabels, Spreading
from cp_plugins.analysis.numbers import KnownNumbers
from cp_plugins.findings import Finding
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.training import preparing, stages
from cp_plugins.training.devices import seeded
from cp_plugins.training.trainer import History

Header = dict[str, Any]
Tensors = dict[str, Tensor]


def _by_prefix(**modules: nn.Module | None) -> dict[str, nn.Module]:
    """The modules beside the model, by what starts their tensors' names."""
    return {f"{name}:": module for name, module in modules.items() if module is not None}


def dump(estimator: Any) -> tuple[Header, Tensors]:
    reference = estimator.reference()
    header = {
        **storage.stamp("model"),
        "cpgda": __version__,
        "config": estimator.config_.to_dict(),
        "candidates": estimator.candidates_,
        "seed": estimator.seed_,
        "oracle": estimator.oracle_,
        "features": estimator.n_features_in_,
        "classes": estimator.classes_.tolist(),
        "adapted": estimator.adapted_,
        "one_graph": estimator.one_graph_,
        "node_type": estimator.node_type_,
        "known": estimator.n_known_,
        "reference": reference is not None,
        "head": estimator.head_.state,
        "history": asdict(estimator.history_),
        "findings": [Finding.of(text).to_json() for text in estimator.history_.warnings],
        "metadata": estimator.metadata_,
        "parents": [],
    }
    tensors = estimator.model_.state_dict()
    modules = _by_prefix(
        encoding=estimator.encoding_,
        target=estimator.target_,
        answers=estimator.answers_,
        trained=estimator.trained_,
        reference=reference,
    )
    for prefix, module in modules.items():
        tensors |= module.state_dict(prefix=prefix)
    for number, parent in enumerate(estimator.parents_):
        own_header, own_tensors = dump(parent)
        header["parents"].append(own_header)
        tensors |= {f"parent {number}:{key}": value for key, value in own_tensors.items()}
    return header, tensors


def _taken(tensors: Tensors, prefix: str) -> Tensors:
    keys = [key for key in tensors if key.startswith(prefix)]
    return {key.removeprefix(prefix): tensors.pop(key) for key in keys}


def restore(kind: Any, header: Header, tensors: Tensors, **where: Any) -> Any:
    """An estimator of this class. ``where`` has its device and plugins."""
    written_as = {key: header[key] for key in storage.stamp("model")}
    stored = {**written_as, "header": header, "state": dict(tensors)}
    stored = migrations.upgraded("model", stored, "the model")
    header, tensors = stored["header"], stored["state"]
    estimator = kind(**header["config"], seed=header["seed"], **where)
    recipe = estimator.recipe(header.get("one_graph") or None)
    recipe.pooling = recipe.pooling.restored(header["candidates"], recipe.head, recipe.registry)
    classes = np.array(header["classes"])
    features = header["features"]
    history = History(**header["history"])
    if "findings" in header:
        history = replace(history, warnings=list(map(Finding.from_json, header["findings"])))
    head = preparing.make_head(recipe)
    head.state = header["head"]
    parts = preparing.parts_of(recipe, features, classes, header["adapted"], estimator.seed, head)

    parts = replace(parts, one_graph=header.get("one_graph", False))
    models = [
        restore(kind, own | written_as, _taken(tensors, f"parent {k}:"), **where)
        for k, own in enumerate(header["parents"])
    ]
    if models:
        views = parents.parents_of(models, features, history.source_weights)
        parts = replace(parts, parents=tuple(views))
    with seeded(estimator.seed, torch.device("cpu")):
        encoding = preparing.build_encoding(parts)
        model = stages.build(parts, encoding)

    state = FittedState(
        parts, classes, encoding, model, history, models, metadata=header["metadata"]
    )
    if header["reference"]:
        state.reference = blank_reference(parts, model)
    if isinstance(head, Numbers):
        state.answers = KnownNumbers(head)
    if "answers:graph_extra_state" in tensors and "answers:keys_extra_state" not in tensors:
        state.answers = FingerprintedLabels()
    elif (weights := tensors.get("answers:spreading.similarity.shared.weights")) is not None:
        state.answers = KnownLabels(Spreading(len(weights)))
    modules = _by_prefix(
        encoding=encoding,
        target=state.target,
        answers=state.answers,
        trained=state.trained,
        reference=state.reference,
    )
    for prefix, module in modules.items():
        module.load_state_dict(_taken(tensors, prefix))
    model.load_state_dict(tensors)
    estimator._adopt(state)
    estimator.node_type_ = header.get("node_type")
    return estimator
