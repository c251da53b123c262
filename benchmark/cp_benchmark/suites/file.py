"""Reads a suite file, and checks the form of its experiments."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cp_benchmark.data.readers.text import read_text
from cp_benchmark.suites.probes import PROBES
from cp_benchmark.suites.tasks import expanded, is_task
from cp_plugins import storage
from cp_plugins.errors import ConfigError, InputError, unknown

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_NAME = re.compile(r"[\w-]+")
_SUITE_KEYS = ("format_version", "plugins", "experiment")
_TUNING: dict[str, tuple[type, str]] = {
    "sampler": (str, '"tpe" or "random"'),
    "search_seed": (int, "a whole number"),
    "prune": (bool, "true or false"),
    "oracle": (bool, "true or false"),
    "ensemble": (int, "a whole number from 2 up"),
    "space": (dict, 'a table such as { lr = "1e-3:1e-2:log" }'),
}
_FORMS = _TUNING | {
    "trials": (int, "a whole number from 1 up"),
    "select": (str, "a rule's name"),
    "params": (dict, "a table such as { epochs = 50 }"),
    "metrics": (list, 'a list such as ["auc"]'),
    "aliases": (dict, 'a table such as { "dblpv7:acmv9" = "DBLP→ACM" }'),
    "maths": (bool, "true or false"),
    "ablation": (str, "the label of the configuration that the others vary"),
}
_EXPERIMENT_KEYS = (
    *("name", "title", "tasks", "seeds", "configs", "sweep", "probe", "compare"),
    *_FORMS,
)


def read(suite: str) -> tuple[Path, dict[str, Any]]:
    path = BUILT_IN.get(suite, Path(suite))
    if not path.is_file():
        raise ConfigError(f"no such file, and {unknown('suite', suite, BUILT_IN)}")
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    storage.check_stamp({"format": "cpgda-suite", "format_version": 1, **content}, "suite", path)
    return path, content


def check_suite(content: Mapping[str, Any], folder: Path) -> list[str]:
    """Returns the paths of its plugins."""
    if wrong := sorted(content.keys() - {"format", *_SUITE_KEYS}):
        raise ConfigError(unknown("suite key", wrong[0], _SUITE_KEYS))
    if not content.get("experiment"):
        raise ConfigError("it has no [[experiment]]")
    if not isinstance(plugins := content.get("plugins", []), list):
        raise ConfigError('plugins must be a list such as ["my_plugin.py"]')
    return [str(folder / str(plugin)) for plugin in plugins]


def check(experiment: Any, taken: list[str]) -> None:
    if not isinstance(experiment, dict):
        raise ConfigError("write each experiment as [[experiment]]")
    for key in experiment.keys() - _EXPERIMENT_KEYS:
        raise ConfigError(unknown("experiment key", key, _EXPERIMENT_KEYS))
    name, tasks, configs = (experiment.get(key) for key in ("name", "tasks", "configs"))
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in taken:
        raise ConfigError(
            f"each experiment needs its own name of letters, digits and -, not {name!r}"
        )
    if not isinstance(tasks, list) or not tasks or not all(map(is_task, tasks)):
        raise ConfigError(f'{name}: tasks must be a list such as ["dblpv7:acmv9", "cora:degree<4"]')
    if not isinstance(configs, dict) or not all(isinstance(c, dict) for c in configs.values()):
        raise ConfigError(
            f'{name}: configs must map labels to settings, such as GCN = {{method = "gcn"}}'
        )
    if type(seeds := experiment.get("seeds", 1)) is not int or seeds < 1:
        raise ConfigError(f"{name}: seeds must be a whole number from 1 up")
    sweep = experiment.get("sweep", {})
    if (
        not isinstance(sweep, dict)
        or len(sweep) > 1
        or not all(isinstance(v, list) for v in sweep.values())
    ):
        raise ConfigError(f"{name}: sweep must give one key a list, such as {{xi = [0, 1]}}")
    if experiment.get("probe") not in (None, *PROBES):
        raise ConfigError(unknown("probe", experiment["probe"], PROBES))
    pairs = experiment.get("compare", [])
    if not isinstance(pairs, list) or any(not isinstance(p, list) or len(p) != 2 for p in pairs):
        raise ConfigError(
            f'{name}: compare must list pairs of labels, such as [["with", "without"]]'
        )
    _check_options(name, experiment)


def _check_options(name: str, experiment: Mapping[str, Any]) -> None:
    for key, (kind, form) in _FORMS.items():
        if key in experiment and type(experiment[key]) is not kind:
            raise ConfigError(f"{name}: {key} must be {form}")
    if experiment.get("trials", 1) < 1:
        raise ConfigError(f"{name}: trials must be {_FORMS['trials'][1]}")
    if experiment.get("sampler", "tpe") not in ("tpe", "random"):
        raise ConfigError(f"{name}: sampler must be {_FORMS['sampler'][1]}")
    if "trials" not in experiment and (idle := sorted(experiment.keys() & _TUNING)):
        raise ConfigError(f"{name}: {idle[0]} needs trials")
    if "probe" in experiment and (idle := sorted(experiment.keys() & {"trials", "metrics"})):
        raise ConfigError(f"{name}: a probe takes no {idle[0]}")
    if (whole := experiment.get("ablation")) not in (None, *experiment["configs"]):
        raise ConfigError(
            f"{name}: ablation has an {unknown('label', whole, experiment['configs'])}"
        )
    tasks = list(expanded(experiment["tasks"]))
    named = {*tasks, *(graph for task in tasks for graph in re.split("[:+]", task))}
    if wrong := sorted(experiment.get("aliases", {}).keys() - named):
        raise ConfigError(f"{name}: aliases has an {unknown('task or graph', wrong[0], named)}")
