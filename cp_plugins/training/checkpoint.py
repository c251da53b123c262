"""The state of a batched fit, saved now and then, so that a killed one goes on where it was."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from cp_plugins import migrations, storage
from cp_plugins.errors import InputError
from cp_plugins.migrations import configs
from cp_plugins.migrations.labels import as_whole_numbers
from cp_plugins.training import processes
from cp_plugins.training.preparing import TrainingData

SECONDS = 20.0


def _identity(data: TrainingData, config: dict[str, Any]) -> str:
    recipe = data.parts.recipe
    choices = config, recipe.plugins, data.parts.seed, processes.count()
    digest = hashlib.sha256(json.dumps([*choices, [g.fingerprint for g in data.given]]).encode())
    for labels in (data.trained_on.codes, data.known, data.truth):
        digest.update(b"" if labels is None else as_whole_numbers(labels).tobytes())
    if data.one_graph and data.target is not None:
        digest.update(data.target.in_play.tobytes() + data.folds.first.hidden.tobytes())
    return digest.hexdigest()


class Checkpoint:
    def __init__(self, path: Path, data: TrainingData) -> None:
        self.path = path
        config = data.parts.recipe.config.to_dict()
        self.identity = _identity(data, config)
        self._earlier_identity = _identity(data, configs.shortened(config))
        self._saved = time.monotonic()

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            content = storage.read_tensors(self.path)
        except Exception:  # torch raises a dozen types for a damaged file
            raise InputError(f"the checkpoint {self.path} is damaged. Delete it") from None
        content = migrations.upgraded("checkpoint", content, self.path)
        if content["identity"] not in (self.identity, self._earlier_identity):
            raise InputError(
                f"{self.path} is from a fit with other data or settings. Repeat that one (if cpgda "
                "0.2 began it, with defaults=paper), or delete the file"
            )
        return content

    def load(self, device: torch.device) -> dict[str, Any] | None:
        """The first process alone has the file, and the others get what it holds."""
        content = processes.from_first(self._read)
        return content and tree_map_only(torch.Tensor, lambda own: own.to(device), content)

    @property
    def due(self) -> bool:
        return processes.rank() == 0 and time.monotonic() - self._saved >= SECONDS

    def save(self, **state: Any) -> None:
        stamp = {**storage.stamp("checkpoint"), "identity": self.identity}
        storage.write_tensors(self.path, stamp | state)
        self._saved = time.monotonic()
