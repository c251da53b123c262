"""Keeps several workers running on one study."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from cp_benchmark.runs.workers import threads_each, worker_device
from cp_benchmark.tuning.ledger import Ledger
from cp_benchmark.tuning.worker import POLL_SECONDS
from cp_plugins.errors import ConfigError, CpgdaError

_PROGRAM = "from cp_benchmark.tuning.worker import main; main()"
_RESTARTS = 12  # in a row, with no trial finished between them


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-c", _PROGRAM], stdin=subprocess.PIPE, stdout=2)


def _brief(process: subprocess.Popen[bytes], job: bytes) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # the supervising loop sees that it died
        process.stdin.write(pickle.dumps(sys.path) + job)
        process.stdin.flush()


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        with suppress(BrokenPipeError):
            process.communicate()


def supervise(
    ledger: Ledger, jobs: int, device: str, progress: Callable[[int, int], None] | None
) -> None:
    """A worker that is killed, as for lack of memory, is replaced."""

    def job(index: int) -> bytes:
        try:
            return pickle.dumps((ledger.job, worker_device(device, index), threads_each(jobs)))
        except (pickle.PicklingError, TypeError, AttributeError):
            raise ConfigError("with several jobs, give plugins as files or install them") from None

    processes = [_spawn() for _ in range(jobs)]
    restarts, before, finished = 0, -1, False
    try:
        for index, process in enumerate(processes):
            _brief(process, job(index))
        with ledger.database.guarded():
            while (done := ledger.settled()) < ledger.job.trials:
                if progress:
                    progress(done, ledger.job.trials)
                restarts, before = restarts * (done == before), done
                for index, process in enumerate(processes):
                    if process.poll():
                        if (restarts := restarts + 1) > _RESTARTS:
                            raise CpgdaError(f"workers keep dying (exit code {process.returncode})")
                        processes[index] = _spawn()
                        _brief(processes[index], job(index))
                time.sleep(2 * POLL_SECONDS)
        finished = True
    finally:
        for process in processes if finished else ():
            process.kill()  # nothing is left for it to save
        _stop(processes)
