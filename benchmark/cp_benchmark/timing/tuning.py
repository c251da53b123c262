"""``cpgda bench tuning``: what a second worker and pruning save."""

import time
from tempfile import TemporaryDirectory
from typing import Any

from optuna.trial import FrozenTrial

from cp_benchmark.data.task import load_task
from cp_benchmark.runs.workers import limit_threads
from cp_benchmark.timing.measure import Row, isolated
from cp_benchmark.timing.speed import TASK
from cp_benchmark.tuning.api import search
from cp_plugins.adapter import GraphAdapter
from cp_plugins.registry.config import Config

GRID_TRIALS, PRUNED_TRIALS = 12, 30


def _study(device: str, **options: Any) -> tuple[float, list[FrozenTrial]]:
    task = load_task(*TASK)
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        ledger = search(task, Config(), f"sqlite:///{folder}/study.db", device=device, **options)
        return time.perf_counter() - start, ledger.study.trials


def _throughput(workers: int, device: str) -> Row:
    limit_threads(workers)  # one thread for each worker
    seconds, trials = _study(device, trials=GRID_TRIALS, sampler="grid", jobs=workers)
    return {"Workers": workers, "Trials": len(trials), "Seconds, with start-up": seconds}


def jobs(device: str) -> list[Row]:
    rows = [isolated(_throughput, workers, device) for workers in (1, 2)]
    base = rows[0]["Seconds, with start-up"]
    return [row | {"Times the trials": base / row["Seconds, with start-up"]} for row in rows]


def pruning(device: str) -> list[Row]:
    trials = _study(device, trials=PRUNED_TRIALS)[1]
    full = len(trials) * GraphAdapter().recipe().values["epochs"]
    trained = sum(trial.user_attrs["epochs"] for trial in trials)
    return [
        {
            "Trials": len(trials),
            "Pruned": sum(trial.state.name == "PRUNED" for trial in trials),
            "Epochs trained": trained,
            "Without pruning": full,
            "Saved (%)": 100 * (1 - trained / full),
        }
    ]


PARTS = {"jobs": jobs, "pruning": pruning}
