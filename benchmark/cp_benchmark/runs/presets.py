"""Settings that label-free studies chose for some models on the paper's tasks.

``presets.json`` is written by ``docs/update.py`` from the stored runs of the suite ``presets``.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cp_plugins import storage
from cp_plugins.errors import ConfigError
from cp_plugins.registry import Registry
from cp_plugins.registry.config import Config, Recipe

FILE = Path(__file__).with_suffix(".json")


def _model(method: str, backbone: Any) -> str:
    return str(backbone) if method == "plain" else method


def with_preset(config: Config, source: str, target: str, registry: Registry) -> Config:
    """The config with its model's preset beneath its own parameters.

    Parameters that no longer apply, such as ``xi`` without a loss, are left out.
    """
    stored = storage.read_json(FILE)
    storage.check_stamp(stored, "presets", FILE)
    recipe, presets, task = Recipe(config, registry), stored["presets"], f"{source}:{target}"
    model = _model(config.method, recipe.config.backbone)
    if model not in presets:
        raise ConfigError(f"{model} has no presets. These have: {', '.join(presets)}")
    if task not in presets[model]:
        raise ConfigError(
            f"{model} has no preset for {task}, only for {', '.join(presets[model])}. "
            "cpgda tune finds settings for other graphs"
        )
    kept = {key: value for key, value in presets[model][task].items() if key in recipe.declared}
    return replace(config, params=kept | {recipe.key(k): v for k, v in config.params.items()})


def text_of(studies: Iterable[dict[str, Any]]) -> str:
    """The content of ``presets.json``, from finished runs of the probe ``study``."""
    presets: dict[str, dict[str, Any]] = {}
    for record in studies:
        config, task = record["config"], f"{record['source']}:{record['target']}"
        tasks = presets.setdefault(_model(config["method"], config["backbone"]), {})
        tasks[task] = config["params"] | record["chosen"]
    text = json.dumps({**storage.stamp("presets"), "presets": presets})
    return text.replace("}, ", "},\n") + "\n"  # a preset to a line
