"""Fits in several processes, and under a limit on memory."""

import errno
import os
import subprocess
import sys

import pytest
import torch

from cp_plugins import TooLargeError
from cp_plugins.graph import large, limits
from cp_plugins.training import processes

RESUMING = """
import contextlib, pathlib, sys
import numpy as np
from cp_plugins import GraphAdapter
from cp_plugins.graph.synthetic import shifted_pair
from cp_plugins.training import checkpoint, processes

def fit(callback):
    params = {"sampling": "batches", "batch_nodes": 32, "epochs": 8, "hidden": 4}
    model = GraphAdapter(params=params, device="cpu")
    return model.fit(source, target.graph, [callback], checkpoint=folder / "state")

def kill(epoch):
    if epoch.number == 5:
        raise KeyboardInterrupt

source, target = shifted_pair(100, 8)
checkpoint.SECONDS = 0
with processes.joined("cpu"):
    folder = pathlib.Path(sys.argv[1], str(processes.rank()))
    folder.mkdir()
    whole = fit(lambda epoch: None).predict_proba(target)
    with contextlib.suppress(KeyboardInterrupt):
        fit(kill)
    seen = []
    resumed = fit(lambda epoch: seen.append(epoch.number)).predict_proba(target)
    assert seen == [6, 7, 8], seen
    np.testing.assert_array_equal(resumed, whole)
    np.save(folder / "answer.npy", resumed)
"""
LIMITED = """
import resource
import numpy as np, psutil, pytest
from cp_plugins.graph.large import in_chunks

nodes = 2**20  # of 256 bytes each
limit = psutil.Process().memory_info().data + 100 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
with pytest.raises(MemoryError):
    np.ones((nodes, 64), np.float32)
spilt = in_chunks(nodes, lambda rows: np.arange(nodes, dtype="f")[rows, None].repeat(64, 1))
print(int(spilt[-1, -1]))
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_two_processes_with_separate_folders_resume_in_step(tmp_path):
    (tmp_path / "fit.py").write_text(RESUMING)
    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting
    python(*launch, tmp_path / "fit.py", tmp_path)
    first, second = ((tmp_path / rank / "answer.npy").read_bytes() for rank in "01")
    assert first == second


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory in that limit")
def test_an_array_beyond_a_real_limit_goes_to_disk():
    assert int(python("-c", LIMITED)) == 2**20 - 1


@pytest.mark.parametrize(
    ("device", "cards", "nccl", "expected"),
    [
        ("cpu", 2, True, ["gloo"]),
        ("cuda", 1, True, [0, "gloo"]),
        ("cuda", 2, False, [1, "gloo"]),
        ("cuda", 2, True, [1, "cpu:gloo,cuda:nccl"]),
    ],
)
def test_the_second_process_takes_a_card_and_nccl_only_if_it_can(
    device, cards, nccl, expected, monkeypatch
):
    taken = []
    for name, value in {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "LOCAL_RANK": 1}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setattr(processes, "resolve_device", torch.device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    monkeypatch.setattr(processes.dist, "is_nccl_available", lambda: nccl)
    monkeypatch.setattr(processes.dist, "init_process_group", taken.append)
    monkeypatch.setattr(processes.dist, "destroy_process_group", lambda: None)
    with processes.joined(device):
        assert taken == expected


@pytest.mark.parametrize(
    ("own", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/slurm/job", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_a_limit_on_the_processs_own_group_counts(own, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own)
    (tmp_path / "memory.max").write_text("max")
    (tmp_path / file).parent.mkdir(parents=True)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    assert limits.free_host_memory() > 0
    (tmp_path / file).write_text("1000")
    assert limits.free_host_memory() == 0


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    monkeypatch.setattr(large, "free_host_memory", lambda: 0)
    with pytest.raises(TooLargeError, match=r"No space left.*Set TMPDIR"):
        large.blank((10, 10))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory in that limit")
def test_under_a_limit_the_command_keeps_arrow_from_reserving_memory():
    program = """
import resource
from cp_benchmark.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**34, 2**34))
main(["list"])
import pyarrow
print(pyarrow.default_memory_pool().backend_name)
"""
    assert python("-c", program).split()[-1] == "system"


def test_workers_share_a_groups_limit_with_its_other_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "none")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    (tmp_path / "memory.max").write_text(str(2**40))
    (tmp_path / "memory.stat").write_text(f"anon {2**40 - 1000}\nfile 5\n")
    assert limits.free_host_memory() == 1000
    (tmp_path / "memory.stat").write_text("anon 0\n")
    assert limits.free_host_memory() > 1000
    monkeypatch.setenv(limits.WORKERS, str(2**30))
    assert limits.free_host_memory() == 0
