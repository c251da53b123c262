"""The one training loop that serves all methods."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import SGD, Adam, Optimizer

from cp_plugins.errors import ConfigError, DivergedError
from cp_plugins.graph import Graph
from cp_plugins.graph.split import InPlay
from cp_plugins.heads.base import Head
from cp_plugins.kernels.buffers import recycling
from cp_plugins.methods.base import Method, Role, Step, Terms
from cp_plugins.registry.config import NO_VALIDATION, Recipe
from cp_plugins.selection import BestState, Evidence
from cp_plugins.training import processes
from cp_plugins.training.batches import Batches
from cp_plugins.training.checkpoint import Checkpoint

_CHECK_EVERY = 25  # epochs between looks at the loss, each of which waits for the device
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "inverse": lambda progress: (1 + 10 * progress) ** -0.75,
}


@dataclass(frozen=True)
class Epoch:
    """What a callback gets. Tensors are on the device, and reading one waits for it."""

    number: int
    """From 1 to ``total``."""
    total: int
    losses: Terms
    evidence: Evidence | None
    """Given, as is ``score``, if the epoch is a candidate for selection."""
    score: Tensor | None
    seed: int = 0
    model: Method | None = None
    trial: int | None = None
    """Its number, in a study."""
    run: str | None = None
    """The name of its study, or its key in a suite."""


Callback = Callable[[Epoch], None]
Rule = Callable[[Evidence], Tensor | float]


@dataclass(frozen=True)
class History:
    losses: dict[str, list[float]]
    """Each weighted loss term, by epoch. It is 0 in an epoch that lacked it."""
    candidates: list[int]
    scores: list[float]
    """The selection rule's score for each candidate epoch."""
    best_epoch: int
    best_score: float
    source_validation: float | None
    """Accuracy on the held-out source labels at the best epoch, from 0 to 1."""
    warnings: list[str] = field(default_factory=list)
    """Doubts about the predictions on the target."""
    rule: str | None = None
    """The rule that chose the epoch, if the one asked for could not."""
    held_out: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """Accuracy and Macro-F1 on the held-out source labels, and any weight, from 0 to 1: of the
    model, of each candidate that it pools, and of the majority class."""
    source_weights: list[float] = field(default_factory=list)
    """If there were several sources or models, each one's share."""
    sampling: str = "full"
    """What a step saw: the ``full`` graphs, or a batch's ``walks`` or ``subgraphs``."""
    processes: int = 1
    effective: dict[str, Any] = field(default_factory=dict)
    """What the model made of the settings that it adapts to the graphs."""
    validation: str = "random"
    """How labels were held out: at ``random`` or, on one graph, by ``time``, ``group`` or
    ``resemblance`` to the target."""
    resumed: int = 0
    """The epochs that came from a checkpoint."""


@dataclass(frozen=True)
class Sampled:
    """What takes the place of the whole graphs in a batched fit."""

    batches: Batches
    graphs: dict[Role, Graph]
    """What the rule looks at."""
    checkpoint: Checkpoint | None = None
    target_rows: InPlay | None = None
    """On one graph, the target's rows among those that the rule looks at."""


def _weights(optimiser: Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def _make_optimiser(model: Method, recipe: Recipe) -> Optimizer:
    lr, momentum = recipe.values["lr"], recipe.values["momentum"]
    groups = model.parameter_groups(recipe.values["weight_decay"])
    if recipe.values["optimiser"] == "adam":
        return Adam(groups, lr, betas=(momentum, 0.999), fused=True)
    optimiser = SGD(groups, lr, momentum)
    if (steepest := model.steepest) is not None:

        def clip(stepping: Optimizer, *_: Any) -> None:
            clip_grad_norm_(_weights(stepping), steepest)

        optimiser.register_step_pre_hook(clip)
    return optimiser


def _run_epoch(
    model: Method,
    optimiser: Optimizer,
    steps: list[tuple[float, Step]],
    advance: Callable[[Iterator[Terms]], Terms | None],
) -> Terms:
    model.train()
    totals: Terms = {}
    count = 0
    streams = [(weight, iter(model.losses(alone))) for weight, alone in steps]
    while True:  # each source gives its terms in turn, and one step follows
        stepped = False
        for weight, stream in streams:
            if (terms := advance(stream)) is not None:
                if not stepped:
                    optimiser.zero_grad()
                terms = (
                    {name: weight * term for name, term in terms.items()} if steps[1:] else terms
                )
                torch.stack(list(terms.values())).sum().backward()
                totals |= {k: totals.get(k, 0) + term.detach() for k, term in terms.items()}
                stepped = True
        if not stepped:
            return {name: total / count for name, total in totals.items()}
        optimiser.step()
        count += 1


def _check_finite(losses: Terms, epoch: int) -> None:
    for name, value in losses.items():
        if not value.isfinite():
            raise DivergedError(
                f"training diverged: the {name} loss is {value.item()} at epoch {epoch}. "
                "Lower lr, or scale the features"
            )


def _by_name(curve: list[Terms], device: torch.device) -> dict[str, list[float]]:
    zero, names = torch.zeros((), device=device), {name: 0 for terms in curve for name in terms}
    return {name: torch.stack([t.get(name, zero) for t in curve]).tolist() for name in names}


@recycling()
def train(
    model: Method,
    step: Step,
    held_out: tuple[Tensor, Tensor],
    recipe: Recipe,
    rule: Rule,
    callbacks: Sequence[Callback] = (),
    head: Head | None = None,
    sampled: Sampled | None = None,
) -> History:
    """Train, and leave the model at the candidate epoch that the rule scores highest.

    Epochs within the warm-up are not candidates: the source scores well before it is aligned.
    """
    epochs, every = recipe.values["epochs"], recipe.values["eval_every"]
    warmup = recipe.warmup if step.target is not None else 0
    earliest = max(warmup, recipe.values["burn_in"] * epochs)
    device, schedule = step.source.device, _SCHEDULES[recipe.values["lr_schedule"]]
    graphs: dict[Role, Graph] = {"source": step.source}
    if step.target is not None:
        graphs["target"] = step.target
    model.ready(step)
    optimiser, best = _make_optimiser(model, recipe), BestState(model, device)
    curve: list[Terms] = []
    scores: dict[int, Tensor] = {}
    checkpoint = sampled.checkpoint if sampled else None
    if checkpoint and (saved := checkpoint.load(device)):
        model.load_state_dict(model.state_dict() | saved["model"])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": saved["optimiser"]})
        best.kept = saved["best"]
        curve = saved["curve"]
        scores = saved["scores"]
        torch.set_rng_state(saved["random"].cpu())
        if device.type == "cuda" and saved.get("cuda_random") is not None:
            torch.cuda.set_rng_state(saved["cuda_random"].cpu(), device)
    resumed = len(curve)
    steps: Iterator[list[tuple[float, Step]]] = repeat(list(step.by_source()))
    advance = processes.together(_weights(optimiser)) if sampled else processes.alone
    if sampled:
        steps, graphs = sampled.batches.epochs(step, len(curve)), sampled.graphs
    rows = sampled.target_rows if sampled else step.target_rows
    for epoch in range(len(curve) + 1, epochs + 1):
        stage: dict[str, Any] = {
            "progress": epoch / epochs,
            "ramp": min(1.0, epoch / max(warmup, 1)),
        }
        rate = schedule((epoch - 1) / epochs)
        for group in optimiser.param_groups:
            group["lr"] = recipe.values["lr"] * group.get("lr_scale", 1) * rate
        for _ in range(sampled.batches.repeats if sampled else 1):
            now = [(weight, replace(alone, **stage)) for weight, alone in next(steps)]
            terms = _run_epoch(model, optimiser, now, advance)
        curve.append(terms)
        if epoch % _CHECK_EVERY == 0 or epoch == epochs:
            _check_finite(curve[-1], epoch)
        evidence = None
        if epoch == epochs or (epoch >= earliest and epoch % every == 0):
            evidence = Evidence(model, graphs, *held_out, epoch, head, rows)
            scores[epoch] = torch.as_tensor(rule(evidence), dtype=torch.float32, device=device)
            best.offer(scores[epoch], epoch)
        if checkpoint and checkpoint.due:
            state: dict[str, Any] = {"model": model.state_dict(), "best": best.kept}
            state["optimiser"] = optimiser.state_dict()["state"]
            state["cuda_random"] = (
                torch.cuda.get_rng_state(device) if device.type == "cuda" else None
            )
            checkpoint.save(**state, curve=curve, scores=scores, random=torch.get_rng_state())
        for callback in callbacks:
            callback(Epoch(epoch, epochs, curve[-1], evidence, scores.get(epoch)))
    best.restore()
    model.zero_grad()
    final = Evidence(model, graphs, *held_out, int(best.epoch), head, rows)
    checked: Role = "source" if len(final.held_out) or step.target is None else "target"
    if not final.logits(checked).isfinite().all():
        raise DivergedError("training diverged: no epoch has finite scores. Lower lr")
    if final.epoch == 0:
        raise ConfigError(
            "the selection rule gave no epoch a score that is a number"
            + ("" if len(final.held_out) else f". Perhaps it {NO_VALIDATION}")
        )
    return History(
        resumed=resumed,
        processes=processes.count() if sampled else 1,
        sampling=sampled.batches.kind if sampled else "full",
        losses=_by_name(curve, device),
        candidates=list(scores),
        scores=torch.stack(list(scores.values())).tolist(),
        best_epoch=final.epoch,
        best_score=float(best.score),
        source_validation=float(final.correct().mean()) if len(final.held_out) else None,
    )
