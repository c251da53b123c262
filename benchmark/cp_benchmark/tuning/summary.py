"""A finished study's table of trials and its plots."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

import optuna
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.trial import FrozenTrial, TrialState

from cp_benchmark.runs.outputs import write_csv
from cp_benchmark.tuning.ledger import Ledger
from cp_plugins import storage

FILES = ("config.json", "trials.csv", "history.png", "importance.png")


def state_of(trial: FrozenTrial) -> str:
    if trial.state == TrialState.FAIL:
        return "failed" if "error" in trial.user_attrs else "lost"
    return trial.state.name.lower()


def _save(figure: Figure, path: Path) -> None:
    with storage.atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=130)


def _importances(study: optuna.Study, scores: Mapping[int, float]) -> dict[str, float]:
    if len(set(scores.values())) < 2:
        return {}
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    try:
        return optuna.importance.get_param_importances(
            study, evaluator=evaluator, target=lambda trial: scores.get(trial.number, 0.0)
        )
    except (RuntimeError, ValueError):  # too few distinct trials to fit a forest on
        return {}


def write_summary(folder: Path, ledger: Ledger, scores: Mapping[int, float]) -> None:
    """``scores`` maps each complete trial's number to its score under the rule."""
    rule, keys, trials = ledger.job.config.select, list(ledger.job.space), ledger.study.trials
    attributes = ("epochs", "best_epoch", "error")
    rows = (
        [
            *(t.number, state_of(t), rule, scores.get(t.number, "")),
            *(t.params.get(key, "") for key in keys),
            round(t.duration.total_seconds(), 2) if t.duration else "",
            *(t.user_attrs.get(name, "") for name in attributes),
        ]
        for t in trials
    )
    header = ["trial", "state", "rule", "score", *keys, "seconds"]
    write_csv(folder / "trials.csv", [*header, "epochs_run", *attributes[1:]], rows)

    history = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = history.subplots()
    axes.plot(list(scores), list(scores.values()), "o", label="complete")
    axes.step(list(scores), list(accumulate(scores.values(), max)), where="post", label="best")
    pruned = [t for t in trials if t.state == TrialState.PRUNED and t.value is not None]
    if pruned:
        axes.plot([t.number for t in pruned], [t.values[0] for t in pruned], "x", label="pruned")
    axes.set(xlabel="Trial", ylabel="Score", title=f"History under the rule {rule}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    _save(history, folder / "history.png")

    importance = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = importance.subplots()
    if shares := _importances(ledger.study, scores):
        axes.barh(list(shares)[::-1], list(shares.values())[::-1])
    else:
        axes.text(0.5, 0.5, "Too few distinct scores to tell", ha="center")
    axes.set(xlabel="Share of the variance (fANOVA)", title=f"Importance under the rule {rule}")
    _save(importance, folder / "importance.png")
