"""Experiments that measure something other than a plain fit's scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import optuna
import torch

from cp_benchmark.data.task import Task
from cp_benchmark.runs import runner, scoring
from cp_benchmark.suites import trust
from cp_benchmark.tuning.api import search, trial_scores
from cp_benchmark.tuning.space import make_space
from cp_benchmark.tuning.worker import predicted
from cp_plugins.adapter import GraphAdapter
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.errors import ConfigError, DivergedError
from cp_plugins.graph import LabelledGraph
from cp_plugins.methods.base import Parts
from cp_plugins.methods.plain import Plain
from cp_plugins.nn.information import information
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_RULE
from cp_plugins.registry.config import ORACLE, Config, Recipe
from cp_plugins.registry.hooks import hookimpl
from cp_plugins.registry.specs import MethodSpec
from cp_plugins.training.trainer import Epoch

Probe = Callable[..., dict[str, Any]]
_MOST_PASSES = 4
POOL = 12
"""Trials in the pool that the selection rules share."""
ORACLE_PICK = "by_oracle"
"""In a study's record, all that rests on target labels."""


def _plain(fitted: runner.Fit) -> Plain:
    if not isinstance(fitted.model.model_, Plain):
        raise ConfigError("this probe needs the plain method")
    return fitted.model.model_


def energy(task: Task, config: Config, seed: int, device: str, plugins: tuple) -> dict[str, Any]:
    """The lower-level objective of one model on both graphs, before and after one more pass."""
    fitted = runner.fit(task, config, seed, device, plugins)
    model, values = _plain(fitted), {}
    for side, graph in (("source", task.source.graph), ("target", task.target)):
        graph = fitted.model.model_input(graph)
        with torch.no_grad():
            h = model(graph).embedding
            again = model.backbone.energy(*model.backbone.solve(h, graph), graph)
            first = model.energy(graph)
        values[side] = {"vanilla": float(first), "cp": float(again), "nodes": graph.num_nodes}
    return {**runner.score(task, fitted), "energy": values}


def passes(task: Task, config: Config, seed: int, device: str, plugins: tuple) -> dict[str, Any]:
    """CP needs no training, so the target may choose its own passes, without a label."""
    fitted = runner.fit(task, config, seed, device, plugins)
    model, graph = _plain(fitted), fitted.model.model_input(task.target)
    if not isinstance(model.backbone, Cascade):
        raise ConfigError("this probe needs CP, and no channel that skips it")
    with torch.no_grad():
        h, each = model.encode(graph), []
        for _ in range(_MOST_PASSES):
            each.append(model.head(h := model.backbone.inner(h, graph)))
    logits = torch.stack(each)
    # Smoothing shrinks the logits, which must not count as doubt.
    scaled = logits * logits[model.backbone.passes].std() / logits.std((1, 2), keepdim=True)
    surest = scaled.softmax(2).amax(2).argmax(0)
    answers = {
        "As trained": logits[model.backbone.passes],
        "Chosen for the graph": max(scaled, key=information),
        "Chosen for each node": logits[surest, torch.arange(graph.num_nodes)],
        "Mean of all": scaled.softmax(2).mean(0),
    }
    f1 = {k: scoring.f1(task.truth, own.argmax(1).cpu().numpy()) for k, own in answers.items()}
    return {**runner.score(task, fitted), "passes": f1}


def frozen_head(
    task: Task, config: Config, seed: int, device: str, plugins: tuple
) -> dict[str, Any]:
    """Assumption 1: train on the target's own labels, with the source's head and with a free one.

    It uses target labels on purpose, so it is marked as an oracle.
    """
    head = _plain(runner.fit(task, config, seed, device, plugins)).head.cpu()

    def with_source_head(parts: Parts) -> Plain:
        model = Plain(parts)
        model.head = head.requires_grad_(False)
        return model

    spec = MethodSpec("frozen-head", with_source_head, backbone="appnp")
    plugin = SimpleNamespace(cp_methods=hookimpl(lambda: [spec]))
    accuracies = {}
    for name, method in (("frozen", spec.name), ("free", "plain")):
        # The last epoch is kept, so that the held-out labels are a true test.
        choices = replace(config, method=method, select="last").to_dict()
        model = GraphAdapter(**choices, seed=seed, device=device, plugins=[*plugins, plugin])
        history = model.fit(LabelledGraph(task.target, task.truth)).history_
        accuracies[name] = 100 * (history.source_validation or 0)
    return {"oracle": True, "accuracy": accuracies}


def _pool_trial(
    task: Task, recipe: Recipe, seed: int, device: str, plugins: tuple
) -> tuple[dict[str, Any], Any]:
    """Train once, and note the epoch that each rule would keep."""
    specs = [recipe.registry.get("rule", name) for name in recipe.registry.names("rule")]
    specs = [s for s in specs if s.compares_trials and not (s.after_study or s.needs_target_labels)]
    picks: dict[str, dict[str, Any]] = {}

    def watch(epoch: Epoch) -> None:
        if epoch.evidence is None:
            return
        scores = {spec.name: float(spec.build(epoch.evidence)) for spec in specs}
        f1 = scoring.f1(task.truth, epoch.evidence.logits("target").argmax(1).cpu().numpy())
        for name, score in (scores | {ORACLE: f1["micro_f1"]}).items():
            if name not in picks or score >= picks[name]["score"]:
                picks[name] = {"score": score, "epoch": epoch.number, **f1}

    return picks, runner.fit(task, recipe.config, seed, device, plugins, [watch]).probabilities


def rule_pool(task: Task, config: Config, seed: int, device: str, plugins: tuple) -> dict[str, Any]:
    """What each rule picks, epoch and trial, from one pool drawn at random from TPE's space."""
    registry = make_registry(plugins)
    space = make_space(Recipe(config, registry), (), {}, grid=False)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    drawing = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    trials, votes = [], []
    for _ in range(POOL):
        params = drawing.ask(space).params
        chosen = replace(config, select=DEFAULT_RULE, params={**config.params, **params})
        try:
            picks, probabilities = _pool_trial(
                task, Recipe(chosen, registry), seed, device, plugins
            )
        except DivergedError:
            continue
        trials.append({"params": params, "picks": picks})
        votes.append(probabilities)
    for name in registry.names("rule"):
        # A rule that follows another is meant for a search that the other has steered.
        if (spec := registry.get("rule", name)).after_study and not spec.after_rule:
            for trial, score in zip(trials, spec.build(votes), strict=True):
                trial["picks"][name] = {**trial["picks"][DEFAULT_RULE], "score": float(score)}
    return {"pool": trials}


def study(
    task: Task,
    config: Config,
    seed: int,
    device: str,
    plugins: tuple,
    address: Path | None = None,
    oracle: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The search of ``cpgda tune`` over ``space`` alone, from the config's own values.

    Like every study it trains on seed 0. Only with ``oracle`` is the target scored, and only
    once the rule has chosen. A study that is kept at ``address`` resumes from there.
    """
    options |= {"device": device, "plugins": plugins, "keep_predictions": oracle, "edited": "rerun"}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ledger = search(task, config, address or Path(folder, "study.db"), **options)
        scores = trial_scores(ledger, Recipe(config, make_registry(plugins)))
        trials = ledger.study.trials
    found: dict[str, Any] = {
        "chosen": trials[max(scores, key=scores.__getitem__)].params,
        "trials": [{"params": t.params, "score": scores.get(t.number)} for t in trials],
    }
    if oracle:
        labels = {t.number: predicted(t) for t in trials if len(predicted(t))}
        f1 = {k: round(scoring.f1(task.truth, y)["micro_f1"], 2) for k, y in labels.items()}
        best = trials[max(f1, key=f1.__getitem__)].params
        found[ORACLE_PICK] = {"chosen": best, "micro_f1": [f1.get(t.number) for t in trials]}
    return found


PROBES: dict[str, Probe] = {
    "energy": energy,
    "passes": passes,
    "frozen-head": frozen_head,
    "rules": rule_pool,
    "study": study,
    "trust": trust.trust,
    "answers": trust.answers,
}
