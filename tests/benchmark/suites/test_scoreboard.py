"""The scoreboard allows for the seeds' noise, and fails on a real fall."""

import math

import pytest

from cp_benchmark.suites import file, scoreboard
from cp_benchmark.suites.scoreboard import Entry, compare
from cp_plugins.candidates.logistic import Logistic

TASK = "facebook-reed-status:facebook-caltech-status"


def entry(scores, task="a", measure="macro_f1"):
    return Entry("field", "auto", task, measure, scores)


def test_the_tolerance_is_three_standard_errors_of_the_difference():
    (row,) = compare([entry([67, 68, 69])], [entry([69, 70, 71])])
    assert (row.now, row.stored, row.fell) == (68, 70, False)
    assert row.tolerance == pytest.approx(3 * math.sqrt(1 / 3 + 1 / 3))
    assert compare([entry([66, 67, 68])], [entry([69, 70, 71])])[0].fell


@pytest.mark.parametrize(("now", "fell"), [(9.0, False), (10.05, False), (10.2, True)])
def test_an_error_falls_by_rising(now, fell):
    (row,) = compare([entry([now] * 3, measure="mae")], [entry([10.0] * 3, measure="mae")])
    assert row.fell == fell


def test_a_small_fall_on_every_task_shows_in_the_mean():
    now, stored = ([entry([s - 1, s, s + 1], task) for task in "abcd"] for s in (68, 70))
    assert [row.fell for row in compare(now, stored)] == [False] * 4 + [True]


def test_every_cell_of_the_suite_has_a_stored_score():
    experiments = file.read(scoreboard.NAME)[1]["experiment"]
    cells = {(e["name"], c, t) for e in experiments for c in e["configs"] for t in e["tasks"]}
    assert {own.name[:3] for own in scoreboard.stored_entries()} == cells


def test_it_holds_until_a_candidate_is_broken(cli, real, monkeypatch, tmp_path):
    real("facebook-reed-status"), real("facebook-caltech-status")
    part = tmp_path / "scoreboard.toml"  # planning the whole suite would read every graph
    configs = 'configs = { logistic = { method = "logistic" } }'
    part.write_text(f'[[experiment]]\nname = "field"\ntasks = ["{TASK}"]\nseeds = 3\n{configs}')
    monkeypatch.setitem(file.BUILT_IN, scoreboard.NAME, part)
    assert cli.json("bench", "scoreboard")["failed"] == 0
    score = Logistic.score
    monkeypatch.setattr(Logistic, "score", lambda self, domain: score(self, domain)[::-1].copy())
    cli.fails("bench", "scoreboard")
    assert "FELL" in cli.out
