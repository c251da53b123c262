"""Hands out a study's trials so that each is done exactly once, whoever dies when.

A study of N trials has N slots, and a trial's ``slot`` attribute says which one it fills. Slots
are claimed under the database's lock. Optuna's own samplers keep no such account: after a kill or
with several workers, its grid loses or repeats points, and a seeded TPE replays its start.
"""

import os
import socket
import threading
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import optuna
import psutil
from optuna.trial import FrozenTrial, TrialState

from cp_benchmark.runs.workers import is_running
from cp_benchmark.tuning.database import Database
from cp_benchmark.tuning.job import Job as Job
from cp_benchmark.tuning.space import grid_point
from cp_plugins import migrations, storage
from cp_plugins.errors import ConfigError
from cp_plugins.migrations.results import trial_with_fault
from cp_plugins.registry.files import edited

MAX_LOSSES = 4
"""A slot whose worker dies this often is given up: the trial is probably what kills it."""
_UNPRUNED_TRIALS, _KEPT_PERCENT = 3, 25.0
_PARTS = "method", "backbone", "align", "transform", "head", "selection rule", "sampler"


class OtherDataError(ConfigError):
    """A stored study was made on other graphs, or on other encodings of their columns."""


def _was_lost(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.FAIL and "error" not in trial.user_attrs


def _was_fault(trial: FrozenTrial) -> bool:
    """Whether it failed for another cause than its settings, which may have been mended since."""
    return trial_with_fault(trial.user_attrs)["fault"]


def _is_finished(attempts: list[FrozenTrial], since: int | None) -> bool:
    attempts = [t for t in attempts if not (_was_fault(t) and t.number < (since or 0))]
    losses = sum(_was_lost(t) and "interrupted" not in t.user_attrs for t in attempts)
    return losses >= MAX_LOSSES or any(t.state.is_finished() and not _was_lost(t) for t in attempts)


class Ledger:
    lost_device = False
    """Set if a fault has spoilt the GPU for this process."""

    def __init__(self, job: Job) -> None:
        self.job, self.database = job, Database(job.address)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        # Trials report only after their warm-up, so a slow start is never held against them.
        pruner = optuna.pruners.PercentilePruner(_KEPT_PERCENT, n_startup_trials=_UNPRUNED_TRIALS)
        with self.database.guarded(), self.database.lock():
            self.storage = self.database.open(job.grace)
            open_study = partial(
                optuna.create_study,
                storage=self.storage,
                study_name=job.name,
                direction="maximize",
                pruner=pruner if job.prune else optuna.pruners.NopPruner(),
                load_if_exists=True,
            )
            self.study = open_study()
            self._check_identity()
            self.id: str = self.study.user_attrs["cpgda"]["id"]
            if job.since is None:
                self._check_plugins(open_study)
                self.job = replace(self.job, since=len(self.study.trials))
            if not isinstance(job.sampler, str) and (job.since is not None or self.job.since):
                job.sampler.reseed_rng()  # or it would draw again what it, or a copy, has drawn

    def _check_plugins(self, open_study: Callable[[], optuna.Study]) -> None:
        """A study that is run again is first copied, so nothing is lost."""
        job, stored = self.job, self.study.user_attrs["cpgda"]
        changed = edited(stored.get("plugins"), job.records)
        scored = self.study.get_trials(False, [TrialState.COMPLETE, TrialState.PRUNED])
        if changed and scored and job.edited is None:
            raise ConfigError(
                f"the {' and the '.join(changed)} changed since study {job.name!r} began. Pass "
                "--rerun to do its trials again, or --keep if the edit changes no result"
            )
        if changed and job.edited == "rerun":
            both: dict[str, Any] = {"from_storage": self.storage, "to_storage": self.storage}
            aside = f"{job.name}-before-{uuid.uuid4().hex[:6]}"
            optuna.copy_study(from_study_name=job.name, to_study_name=aside, **both)
            optuna.delete_study(study_name=job.name, storage=self.storage)
            self.study = open_study()
            self.study.set_user_attr("oracle", job.oracle)
        if job.records:
            self.study.set_user_attr("cpgda", stored | {"plugins": job.records})

    def _check_identity(self) -> None:
        ours, stored = self.job.identity, self.study.user_attrs.get("cpgda")
        if stored is None and not self.study.trials:
            self.study.set_user_attr("oracle", self.job.oracle)
            facts = {"id": uuid.uuid4().hex, "identity": ours, "given": sorted(self.job.given)}
            self.study.set_user_attr("cpgda", {**storage.stamp("study"), **facts})
            return
        where = f"study {self.job.name!r} in {self.database.shown}"
        stored = migrations.upgraded("study", stored, where)
        theirs = stored["identity"]
        # An outside plugin's author who edits a default means it.
        if not self.job.records and all(ours.get(part) == theirs.get(part) for part in _PARTS):
            self.job = self.job.as_begun(theirs, set(stored.get("given", ())))
            ours = self.job.identity
        differences = [
            key
            if "data" in key or "space" in key
            else f"{key} (was {theirs.get(key)}, now {ours.get(key)})"
            for key in ours | theirs
            # A parameter that one version of a plugin lacks cannot have been chosen differently.
            if ours.get(key) != theirs.get(key)
            and not (key.startswith("parameter") and (key in ours) != (key in theirs))
        ]
        if differences:
            raise (
                OtherDataError if any(d.endswith(" data") for d in differences) else ConfigError
            )(
                f"cannot resume {where}, which differs in: {'; '.join(differences)}. "
                "Use another --study and --out"
            )

    def slots(self) -> dict[int, list[FrozenTrial]]:
        attempts = defaultdict(list)
        for trial in self.study.get_trials(deepcopy=False):
            if "slot" in trial.user_attrs:
                attempts[trial.user_attrs["slot"]].append(trial)
        return attempts

    def count_finished(self) -> int:
        slots = self.slots()
        return sum(_is_finished(slots[slot], self.job.since) for slot in range(self.job.trials))

    def close_dead(self, interrupted: bool = False) -> None:
        """Fail the trials of this machine's dead workers. Ctrl-C does not count against a trial."""
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            host, pid, started = trial.user_attrs.get("worker", (None, 0, 0))
            if host == socket.gethostname() and not is_running(pid, started):
                if interrupted:
                    self.storage.set_trial_user_attr(trial._trial_id, "interrupted", True)
                self.study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)

    def _params(self, slot: int, attempts: list[FrozenTrial]) -> dict[str, Any]:
        if self.job.grid:
            return grid_point(self.job.space, slot)
        if slot == 0:
            return self.job.first
        return {key: value for attempt in attempts for key, value in attempt.params.items()}

    def claim(self) -> optuna.Trial | None:
        """The next trial, or None if all open slots are being worked on."""
        with self.database.lock():
            optuna.storages.fail_stale_trials(self.study)
            if self.database.local:
                self.close_dead()
            slots = self.slots()
            for slot in range(self.job.trials):
                attempts = slots[slot]
                if not _is_finished(attempts, self.job.since) and all(
                    t.state != TrialState.RUNNING for t in attempts
                ):
                    return self._start(slot, attempts)
        return None

    def _start(self, slot: int, attempts: list[FrozenTrial]) -> optuna.Trial:
        params = self._params(slot, attempts)
        worker = [socket.gethostname(), os.getpid(), psutil.Process().create_time()]
        # A trial left waiting, by a worker that died here or by the dashboard, has no owner.
        for stray in self.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            self.storage.set_trial_user_attr(stray._trial_id, "interrupted", True)
            self.storage.set_trial_state_values(stray._trial_id, TrialState.FAIL)
        self.study.enqueue_trial(params, user_attrs={"slot": slot, "worker": worker})
        waiting = self.study.get_trials(deepcopy=False, states=[TrialState.WAITING])[0]
        self.storage.record_heartbeat(waiting._trial_id)  # a trial without one never turns stale
        self.study.sampler = self.job.sampler_for(slot)
        with warnings.catch_warnings():  # ``alive`` keeps up the heartbeat that Optuna misses
            warnings.filterwarnings("ignore", "Heartbeat of storage")
            return self.study.ask(self.job.space)

    @contextmanager
    def alive(self, trial: optuna.Trial) -> Iterator[None]:
        """Keep up the trial's heartbeat."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(self.storage.heartbeat_interval):
                with suppress(Exception):  # a missed beat is harmless; a dead database shows later
                    self.storage.record_heartbeat(trial._trial_id)

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
