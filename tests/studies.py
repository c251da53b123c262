"""Shared by the tests of studies on SQLite and on PostgreSQL."""

from collections import Counter

import optuna

GRID = ("--sampler", "grid", "--space", "lr=0.001,0.005", "--space", "xi=1,2,3")
PINNED = ("--set", "weight_decay=0.001", "--set", "alpha=0.1", "--seeds", "1")
POINTS = Counter((lr, xi) for lr in (0.001, 0.005) for xi in (1, 2, 3))
# A method that stalls the first trial with xi = 2 that reaches it, so a kill lands mid-trial.
STALLING = """
import os, pathlib, time
from cp_plugins import MethodSpec, hookimpl
from cp_plugins.methods.plain import Plain

class Stalling(Plain):
    def prepare(self, step):
        if self.align.weights["mmd"] == 2:
            try:
                with open(pathlib.Path(__file__).with_name("stalled"), "x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return
            time.sleep(300)

@hookimpl
def cp_methods():
    return [MethodSpec("stalling", Stalling, backbone="appnp", align=("mmd",))]
"""


def stalling(folder):
    """The arguments that use it, and a function that gives the stalled process's id."""
    (folder / "stalling.py").write_text(STALLING)
    marker = folder / "stalled"
    args = ("--plugin", folder / "stalling.py", "--method", "stalling")
    return args, lambda: marker.exists() and int(marker.read_text() or 0)


def trials_in(url):
    return optuna.load_study(study_name="cpgda", storage=url).trials


def completed_points(url):
    done = [t for t in trials_in(url) if t.state.name == "COMPLETE"]
    return Counter((t.params["lr"], t.params["xi"]) for t in done)
