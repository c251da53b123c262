"""One study, two separate commands, and a real PostgreSQL on loopback."""

import os

import pytest
from helpers import QUICK, spawn, wait_for
from servers import PASSWORD, postgres
from studies import GRID, PINNED, POINTS, completed_points, stalling, trials_in

pytestmark = pytest.mark.postgres


@pytest.fixture
def url():
    with postgres() as address:
        yield address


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
