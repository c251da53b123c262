"""One study, two separate commands, and a real PostgreSQL on loopback."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from helpers import QUICK, spawn, wait_for
from studies import GRID, PINNED, POINTS, completed_points, stalling, trials_in

pytestmark = pytest.mark.postgres
PASSWORD = "correct-horse"


@pytest.fixture
def url():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    assert any(found), "install PostgreSQL's server programs, or put initdb on PATH"
    programs = Path(next(filter(None, found))).parent
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *args):
            subprocess.run(
                [programs / program, "-D", "data", *args], cwd=folder, user=user, check=True
            )

        call(
            "initdb",
            "-U",
            "tuner",
            "--pwfile",
            "password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        call("pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "start")
        try:
            yield f"postgresql://tuner:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


def test_a_study_completes_when_one_of_two_machines_dies(url, tmp_path):
    method, stalled = stalling(tmp_path)
    direct = url.replace("postgresql", "postgresql+psycopg")
    args = ("tune", *QUICK, *GRID, *PINNED, *method, "--storage", url)
    env = {**os.environ, "CPGDA_GRACE_SECONDS": "6"}
    workers = [spawn(*args, "--out", tmp_path / name, env=env) for name in "ab"]
    try:
        victim = wait_for(stalled, *workers)
        wait_for(lambda: completed_points(direct).total() == 5, *workers)
        workers.sort(key=lambda worker: worker.pid != victim)
        workers[0].kill()
        output = [worker.communicate(timeout=200)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert workers[1].returncode == 0, output[1]
    assert completed_points(direct) == POINTS
    assert [t.user_attrs["worker"][1] for t in trials_in(direct) if t.state.name == "FAIL"] == [
        victim
    ]
    written = [path.read_bytes() for path in tmp_path.glob("[ab]/*")]
    assert len(written) >= 8
    assert not any(PASSWORD.encode() in content for content in [*written, "".join(output).encode()])
