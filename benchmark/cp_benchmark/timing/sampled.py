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
from cp_plugins.graph.synthetic import shifted_pair

FAN_OUT, ROOTS, EVERY, MOST, CLOSE = [10, 10], 512, 10, 80, 0.005


def compare(nodes: int, device: str) -> Row:
    """Our whole default fit and prediction, against the peer's up to its best step.

    That step is chosen off the clock and with the target's labels, both of which favour the peer.
    It stops early once it is within half a point of ours.
    """
    if not (extensions.WITH_PYG_LIB or extensions.WITH_TORCH_SPARSE):
        raise ConfigError(
            "PyG's sampler needs pyg-lib or torch-sparse: see tests/make_pygda_env.sh"
        )
    source, target = side(nodes, False), side(nodes, True)
    GraphAdapter(params={"epochs": 1, "sampling": "batches"}).fit(*shifted_pair(60, 16))
    start, ours = now(device), GraphAdapter(device=device)
    goal = ours.fit(source, target.graph).score(target)
    row = {"Ours (s)": now(device) - start, "Our accuracy": 100 * goal}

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
        with torch.no_grad():
            logits = ours.model_.logits(ours.model_input(target), "target")
        return float((logits.argmax(1).cpu().numpy() == target.y).mean())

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
    reached, trained, step = max(marks, key=lambda mark: mark[0])
    start = now(device)
    with torch.no_grad():
        head(embed(graphs[1]))
    seconds = trained + now(device) - start
    row |= {"PyG (s)": seconds, "Its accuracy": 100 * reached, "Its steps": step}
    return row | {"Times faster": seconds / row["Ours (s)"]}
