"""The peer on large graphs: the paper's model with PyG's own neighbour sampling."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric import typing as extensions
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import APPNP
from torch_geometric.utils import to_torch_csr_tensor

from cp_benchmark.timing.large import side
from cp_benchmark.timing.measure import Row, now
from cp_benchmark.timing.ordinary import gram_mmd
from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import ConfigError
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.synthetic import shifted_pair
from cp_plugins.methods.base import Method
from cp_plugins.training.trainer import Epoch

FAN_OUT, ROOTS, CLOSE = [10, 10], 512, 0.005
EVERY, MOST = 20, 400  # steps: a default fit of ours takes as many
EPOCHS_BETWEEN = 4  # of ours, at five steps each


class _Reached(Exception):
    """Ends a fit, with its seconds."""


def compare(nodes: int, device: str) -> Row:
    """Both sides' time to the peer's best accuracy, with one prediction, and our whole fit's.

    Accuracy is read off the clock, with the target's labels.
    """
    if not (extensions.WITH_PYG_LIB or extensions.WITH_TORCH_SPARSE):
        raise ConfigError(
            "PyG's sampler needs pyg-lib or torch-sparse: see tests/make_pygda_env.sh"
        )
    source, target = side(nodes, False), side(nodes, True)
    GraphAdapter(params={"epochs": 1, "sampling": "batches"}).fit(*shifted_pair(60, 16))
    start, ours = now(device), GraphAdapter(device=device)
    goal = ours.fit(source, target.graph).score(target)
    whole = {"Our whole fit (s)": now(device) - start, "Our accuracy": 100 * goal}
    reached, theirs, steps = _peer(ours, source, target, goal, device)
    sooner = _ours_until(reached, ours, nodes, device)
    row = {"PyG's accuracy": 100 * reached, "Its steps": steps, "PyG (s)": theirs}
    return row | {"Ours to that (s)": sooner, "Times sooner": sooner and theirs / sooner} | whole


def _accuracy(model: Method, fitted: GraphAdapter, target: LabelledGraph) -> float:
    with torch.no_grad():
        logits = model.eval().logits(fitted.model_input(target), "target")
    return float((logits.argmax(1).cpu().numpy() == target.y).mean())


def _ours_until(goal: float, fitted: GraphAdapter, nodes: int, device: str) -> float | None:
    source, target = side(nodes, False), side(nodes, True)  # anew, with no operators built
    start, pauses = now(device), []

    def look(epoch: Epoch) -> None:
        if epoch.model is not None and epoch.number % EPOCHS_BETWEEN == 0:
            paused, reached = now(device), _accuracy(epoch.model, fitted, target)
            pauses.append(now(device) - paused)
            if reached >= goal:  # the slowest look counts, as the prediction
                raise _Reached(now(device) - start - sum(pauses) + max(pauses))

    try:
        GraphAdapter(device=device).fit(source, target.graph, [look])
    except _Reached as stop:
        return stop.args[0]
    return None


def _peer(
    ours: GraphAdapter, source: LabelledGraph, target: LabelledGraph, goal: float, device: str
) -> tuple[float, float, int]:
    """Accuracy, seconds and steps, when it first comes close to its best or to the goal."""
    values, graphs = ours.recipe().values, [data.to_pyg() for data in (source, target)]
    start = now(device)
    loaders = [
        NeighborLoader(g, FAN_OUT, batch_size=ROOTS, shuffle=True, subgraph_type="induced")
        for g in graphs
    ]
    encoder, head = (
        nn.Linear(64, values["hidden"], device=device),
        nn.Linear(values["hidden"], 4, device=device),
    )
    weights = [*encoder.parameters(), *head.parameters()]
    optimiser = torch.optim.Adam(weights, values["lr"], weight_decay=values["weight_decay"])

    def embed(data: Any) -> torch.Tensor:
        links = to_torch_csr_tensor(data.edge_index, size=data.num_nodes).to(device)
        layer = APPNP(values["steps"], values["alpha"], cached=True)
        return layer(layer(encoder(data.x.to(device)).relu(), links), links)

    def accuracy() -> float:
        state = {"encoder.weight": encoder.weight.T, "encoder.bias": encoder.bias}
        ours.model_.load_state_dict(state | {"head.weight": head.weight.T, "head.bias": head.bias})
        return _accuracy(ours.model_, ours, target)

    marks = []
    for step, (first, second) in enumerate(zip(*loaders, strict=False), 1):
        h, other = embed(first)[:ROOTS], embed(second)[:ROOTS]
        loss = cross_entropy(head(h), first.y[:ROOTS].to(device))
        optimiser.zero_grad()
        (loss + values["xi"] * min(1, step / values["warmup"]) * gram_mmd(h, other)).backward()
        optimiser.step()
        if step % EVERY == 0:
            paused, reached = now(device), accuracy()
            marks.append((reached, paused - start, step))
            start += now(device) - paused
            if reached >= goal - CLOSE or step == MOST:
                break
    best = max(marks)[0]
    reached, trained, step = next(mark for mark in marks if mark[0] >= best - CLOSE)
    start = now(device)
    with torch.no_grad():
        head(embed(graphs[1]))
    return reached, trained + now(device) - start, step
