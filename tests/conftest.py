import json
import os
from functools import cache
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import Phase, settings

from cp_benchmark.cli import main
from cp_benchmark.data.download import UnavailableError
from cp_benchmark.data.readers import load
from cp_plugins.graph.synthetic import shifted_pair

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a fit would take minutes
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def heat(root):
    return str(root / "examples" / "heat-plugin" / "cpgda_heat.py")


@pytest.fixture(scope="session")
def pair():
    return shifted_pair(200, 16, 3, shift=1.0)


@pytest.fixture(scope="session")
def real():
    """Loads a published graph. Where CPGDA_REQUIRE_DATA is set, a missing one fails the test."""

    @cache
    def get(name):
        try:
            return load(name)
        except UnavailableError as error:
            if os.environ.get("CPGDA_REQUIRE_DATA"):
                raise
            pytest.skip(f"{name} is not available: {str(error).splitlines()[0]}")

    return get


class Cli:
    def __init__(self, capsys):
        self.capsys = capsys

    def _call(self, args):
        self.capsys.readouterr()
        code = main([str(arg) for arg in args])
        self.out, self.err = self.capsys.readouterr()
        return code

    def __call__(self, *args):
        assert self._call(args) == 0, self.err
        return self.out

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def fails(self, *args):
        assert self._call(args) != 0
        return self.err


@pytest.fixture
def cli(capsys):
    return Cli(capsys)
