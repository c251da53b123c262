"""Keeps several workers running on one study."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from pickle import PicklingError

from optuna.trial import TrialState

from cp_benchmark.runs.workers import Workers
from cp_benchmark.tuning import worker
from cp_benchmark.tuning.ledger import Ledger
from cp_plugins.errors import ConfigError, CpgdaError, DeviceFaultError

_FAULTS = 3
_RESTARTS = 12  # in a row, with no trial finished between them


def _scored(ledger: Ledger) -> int:
    return len(ledger.study.get_trials(False, [TrialState.COMPLETE, TrialState.PRUNED]))


def supervise(
    ledger: Ledger, jobs: int, device: str, progress: Callable[[int, int], None] | None
) -> None:
    """A worker that is killed, as for lack of memory, or whose GPU fails, is replaced."""
    restarts, before = 0, -1
    faults: Counter[int] = Counter()  # by the number of trials that had a score by then
    try:
        with Workers(jobs, device) as workers, ledger.database.guarded():
            while (done := ledger.count_finished()) < ledger.job.trials:
                if progress:
                    progress(done, ledger.job.trials)
                restarts, before = restarts * (done == before), done
                while workers.idle:
                    workers.submit(None, worker.main, job=ledger.job)
                for _, future in workers.finished(timeout=2 * worker.POLL_SECONDS):
                    error = future.exception()
                    if isinstance(error, PicklingError):
                        raise ConfigError(
                            "with several jobs, give plugins and callbacks as files or install them"
                        )
                    if isinstance(error, DeviceFaultError):
                        faults[scored := _scored(ledger)] += 1
                        if faults[scored] >= _FAULTS:
                            raise CpgdaError(
                                f"the GPU fails in every new worker ({error}). The study keeps "
                                "its trials: mend the cause, and run the command again"
                            )
                    if error and (restarts := restarts + 1) > _RESTARTS:
                        cause = "killed" if isinstance(error, BrokenExecutor) else error
                        raise CpgdaError(f"workers keep dying ({cause})")
    except KeyboardInterrupt:
        ledger.close_dead(interrupted=True)
        raise
