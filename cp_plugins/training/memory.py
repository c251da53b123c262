"""Estimates a job's memory before training, and refuses one that cannot fit."""

import math
from collections.abc import Callable, Sequence

import torch

from cp_plugins.errors import TooLargeError
from cp_plugins.graph import Graph
from cp_plugins.graph.limits import free_host_memory, workers
from cp_plugins.methods.base import Parts

_BYTES = 4
_WEIGHT_COPIES = 5  # the weight, its gradient, Adam's two moments, and the best epoch's


def free_memory(device: torch.device) -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        used = torch.cuda.memory_allocated(device)
        on_this_card = math.ceil(workers() / max(torch.cuda.device_count(), 1))
        return min(free + torch.cuda.memory_reserved(device), total // on_this_card) - used
    return free_host_memory()


def estimate(parts: Parts, graphs: Sequence[Graph], limit: float = math.inf) -> int:
    """Bytes that training takes on top of the graphs as they are on the host.

    If the weights alone exceed ``limit``, the plugins are left out: they may be too large to build.
    """
    width, recipe = parts.hidden, parts.recipe
    nodes = sum(graph.num_nodes for graph in graphs)
    numbers = _WEIGHT_COPIES * parts.features * width
    numbers += nodes * (recipe.method.arrays * width + 4 * parts.classes)
    for graph in graphs:
        numbers += 12 * graph.num_edges + 3 * graph.num_nodes  # Â, Δ and Δᵀ
        if graph.device.type != "cpu":
            numbers += graph.matrix.size
    if _BYTES * _WEIGHT_COPIES * parts.features * width > limit:
        return _BYTES * numbers
    with torch.device("cpu"):
        backbone, align = parts.backbone(width), parts.alignments(width)
    if backbone is not None:
        kept, brief = zip(*(backbone.memory(graph, width) for graph in graphs), strict=True)
        numbers += sum(kept) + max(brief)
    numbers += sum(loss.memory(nodes, width) for loss in align.losses)  # type: ignore[operator]
    return _BYTES * numbers


def _check(parts: Parts, device: torch.device, need: Callable[[float], int]) -> None:
    limit = parts.recipe.values["memory_gb"] * 1e9 or free_memory(device)
    if (needed := need(limit)) > limit:
        raise TooLargeError(
            f"this job needs about {needed / 1e9:.2f} GB of memory on {device}, and "
            f"{limit / 1e9:.2f} GB is available. Lower hidden (now {parts.hidden}), use the plain "
            "method with the appnp backbone, or use a larger machine. To try regardless, set "
            "memory_gb above the estimate"
        )


def check_fits(parts: Parts, graphs: Sequence[Graph]) -> None:
    _check(parts, graphs[0].device, lambda limit: estimate(parts, graphs, limit))


def check_prediction(parts: Parts, graphs: Sequence[Graph], chunked: bool) -> None:
    """A batched fit ends with exact predictions, which hold a row for each node."""
    graph, width = (
        max(graphs, key=lambda g: g.num_nodes),
        parts.classes if chunked else parts.hidden,
    )
    with torch.device("cpu"):
        backbone = parts.backbone(width)
    brief = backbone.memory(graph, width)[1] if backbone is not None else 0
    numbers = 4 * graph.num_nodes * width + 4 * graph.num_edges + brief
    _check(parts, graph.device, lambda _: _BYTES * numbers)
