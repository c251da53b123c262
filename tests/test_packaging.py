"""The product and the example plugin as users install them."""

import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module

from helpers import QUICK

PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def test_the_example_plugin_installs_and_runs(root, tmp_path):
    copy = shutil.copytree(root / "examples" / "heat-plugin", tmp_path / "plugin")
    subprocess.run([*PIP, "install", *OFFLINE, "--target", tmp_path / "site", copy], check=True)
    args = ("run", *QUICK, "--backbone", "heat", "--align", "energy-distance", "--json")
    args += ("--cascade", "1")
    output = subprocess.check_output(
        [sys.executable, "-m", "cp_benchmark", *args],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
    )
    config = json.loads(output)["config"]
    assert (config["backbone"], config["align"], config["cascade"]) == (
        "heat",
        "energy-distance",
        1,
    )


def test_the_wheel_holds_every_file_of_the_three_packages_and_no_stale_one(root, tmp_path):
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "results", "venv*")
    copy = shutil.copytree(root, tmp_path / "source", ignore=skipped)
    (copy / "build/lib/cp_plugins").mkdir(parents=True)
    (copy / "build/lib/cp_plugins/from_an_earlier_commit.py").touch()
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, copy], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    folders = [
        copy / "cp_plugins",
        copy / "baselines/cp_baselines",
        copy / "benchmark/cp_benchmark",
    ]
    files = {
        p.relative_to(f.parent).as_posix() for f in folders for p in f.rglob("*") if p.is_file()
    }
    assert packed == files


def test_the_exports_are_typed(root):
    tree = ast.parse((root / "cp_plugins" / "__init__.py").read_text())
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert typed == set(import_module("cp_plugins").__all__)
