"""Runs a study's trials until none is left."""

import base64
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.samplers import RandomSampler
from optuna.trial import TrialState

from cp_benchmark.runs import runner
from cp_benchmark.runs.workers import release_device
from cp_benchmark.tuning.ledger import Job, Ledger
from cp_plugins.errors import BrokenPluginError, ConfigError, DeviceFaultError, DivergedError
from cp_plugins.graph.labels import single
from cp_plugins.registry import make_registry
from cp_plugins.registry.config import Recipe
from cp_plugins.training.devices import is_device_fault
from cp_plugins.training.trainer import Epoch

POLL_SECONDS = 0.25
_VOTES = 25_000  # probabilities kept with a trial, for rules that compare trials


def pack_votes(probabilities: np.ndarray) -> str:
    nodes, classes = probabilities.shape
    rows = np.random.default_rng(0).permutation(nodes)[: max(_VOTES // classes, 500)]
    return base64.b64encode(probabilities[rows].astype("<f2").tobytes()).decode()


def unpack_votes(text: str, classes: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, classes).astype(np.float32)


def predicted(trial: optuna.trial.FrozenTrial) -> np.ndarray:
    """A trial's labels for the target, from its best epoch or from when it was pruned."""
    return np.frombuffer(base64.b64decode(trial.user_attrs.get("predicted", "")), "<i2")


class Pruning:
    """Judges a trial by those that ended before it, so that no epoch waits for the database."""

    def __init__(self, trial: optuna.Trial) -> None:
        study = trial.study
        copy = optuna.create_study(
            direction="maximize", pruner=study.pruner, sampler=RandomSampler()
        )
        copy.add_trials(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))
        self._trial, self._stand_in = trial, copy.ask()
        self._writer = ThreadPoolExecutor(1)
        self._writes: list[Future] = []

    def stops(self, score: float, epoch: int) -> bool:
        self._writes.append(self._writer.submit(self._trial.report, score, epoch))
        self._stand_in.report(score, epoch)
        return self._stand_in.should_prune()

    def close(self) -> None:
        self._writer.shutdown()
        for write in self._writes:
            write.result()


def _evaluate(
    job: Job, trial: optuna.Trial, pruning: Pruning, device: str
) -> tuple[float | None, TrialState]:
    config = replace(job.config, params={**job.config.params, **trial.params})
    registry, trained = make_registry(job.plugins), 0

    def keep(labels: np.ndarray) -> None:
        trial.set_user_attr("predicted", base64.b64encode(labels.astype("<i2").tobytes()).decode())

    def report(epoch: Epoch) -> None:
        nonlocal trained
        trained = epoch.number
        if not job.prune or epoch.score is None or epoch.number == epoch.total:
            return
        if pruning.stops(float(epoch.score), epoch.number):
            if job.keep_predictions and (seen := epoch.evidence):
                keep(seen.logits("target").argmax(1).cpu().numpy())
            raise optuna.TrialPruned

    score = None
    try:
        watchers = runner.tagged(job.callbacks, registry, trial=trial.number, run=job.name)
        fitted = runner.fit(job.task, config, 0, device, job.plugins, [*watchers, report])
    except optuna.TrialPruned:
        state = TrialState.PRUNED
    except UpdateFinishedTrialError:
        raise
    except Exception as error:
        if isinstance(error, optuna.exceptions.StorageInternalError):
            raise
        trial.set_user_attr("error", f"{type(error).__name__}: {error}"[:1000])
        settings = isinstance(error, DivergedError | ConfigError)
        trial.set_user_attr("fault", not settings or isinstance(error, BrokenPluginError))
        state = TrialState.FAIL
    else:
        score, state = fitted.model.history_.best_score, TrialState.COMPLETE
        trial.set_user_attr("best_epoch", fitted.model.history_.best_epoch)
        if job.keep_predictions:
            keep(single(fitted.labels))
        if Recipe(config, registry).rule.after_study:
            rows = job.task.in_play
            trial.set_user_attr("votes", pack_votes(fitted.probabilities[rows]))
    trial.set_user_attr("epochs", trained)
    return score, state


def work(ledger: Ledger, device: str, progress: Callable[[int, int], None] | None = None) -> None:
    """Returns when every slot is finished, so that it can take over from a worker that dies."""
    job = ledger.job
    with ledger.database.guarded():
        while True:
            done = ledger.count_finished()
            if progress:
                progress(done, job.trials)
            if done == job.trials:
                return
            trial = ledger.claim()
            if trial is None:
                time.sleep(POLL_SECONDS)
                continue
            try:
                # If others took this worker for dead, they have closed and repeated its trial.
                with ledger.alive(trial), suppress(UpdateFinishedTrialError):
                    with closing(Pruning(trial)) as pruning:
                        score, state = _evaluate(job, trial, pruning, device)
                    ledger.study.tell(trial, score, state, skip_if_finished=True)
            except KeyboardInterrupt:
                with suppress(UpdateFinishedTrialError):
                    trial.set_user_attr("interrupted", True)
                    ledger.study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
                raise
            if is_device_fault(error := trial.user_attrs.get("error", "")):
                raise DeviceFaultError(error)
            release_device()


def main(job: Job | None = None, device: str = "auto") -> None:
    """A worker process's whole task. Without a job, it reads a pickled one from standard input."""
    work(Ledger(job or pickle.load(sys.stdin.buffer)), device)
