"""What a study is: all that its workers need, and what makes two studies the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.samplers import BaseSampler

from cp_benchmark.data.task import Task
from cp_benchmark.tuning.space import Space, within
from cp_plugins.registry.config import Config
from cp_plugins.training.trainer import Callback

SAMPLERS = ("tpe", "random", "grid")
_STARTUP_TRIALS, _SEED_STRIDE = 8, 1_000_003
_FIXED, _SEARCHED = "parameter ", "search space of "


@dataclass(frozen=True)
class Job:
    """The task has no target labels unless the rule is the oracle."""

    task: Task
    config: Config
    space: Space
    first: dict[str, Any]
    """The defaults, which are tried first unless on a grid."""
    trials: int
    grid: bool
    prune: bool
    name: str
    plugins: tuple[object, ...]
    grace: int
    address: str | Path = field(repr=False)
    oracle: bool = False
    records: dict[str, Any] = field(default_factory=dict)
    """The outside plugins' versions and source hashes."""
    edited: str | None = None
    """``rerun`` or ``keep``: what becomes of trials whose plugin has changed."""
    since: int | None = None
    """The number of trials that the study had when this call began."""
    sampler: str | BaseSampler = "tpe"
    search_seed: int = 0
    callbacks: tuple[Callback | str, ...] = ()
    keep_predictions: bool = False
    """Whether each trial keeps its labels for the target, so that they can be scored later."""
    given: frozenset[str] = frozenset()
    """The parameters whose value or range the user chose."""

    @property
    def sampler_name(self) -> str:
        own = self.sampler if isinstance(self.sampler, str) else type(self.sampler).__name__
        return "grid" if self.grid else own

    def sampler_for(self, slot: int) -> BaseSampler:
        """Seeded by the slot, so that neither a resume nor a second worker repeats a draw."""
        seed = (slot + _SEED_STRIDE * self.search_seed) % 2**32
        if self.sampler == "random":
            return optuna.samplers.RandomSampler(seed)
        if isinstance(self.sampler, str):
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_STARTUP_TRIALS, constant_liar=True
            )
        return self.sampler

    @property
    def identity(self) -> dict[str, Any]:
        """What must be the same for two trials' scores to be comparable."""
        config = self.config.to_dict()
        fixed = {k: v for k, v in config.pop("params").items() if k not in self.space}
        return {
            **{f"{name} data": digest for name, digest in self.task.hashes.items()},
            "selection rule": config.pop("select"),
            **config,
            "sampler": self.sampler_name,
            **({"search seed": self.search_seed} if self.search_seed else {}),
            **{_FIXED + key: value for key, value in fixed.items()},
            **{_SEARCHED + key: distribution_to_json(d) for key, d in self.space.items()},
        }

    def as_begun(self, identity: Mapping[str, Any], given: set[str]) -> Self:
        """With the defaults and ranges that a stored study began with, which may have changed.

        ``given`` has the parameters that the user chose then.
        """

        def stored(prefix: str) -> dict[str, Any]:
            own = {k.removeprefix(prefix): v for k, v in identity.items() if k.startswith(prefix)}
            return {key: value for key, value in own.items() if key not in given}

        given = given | self.given
        params = {**self.config.params, **stored(_FIXED)}
        space = {key: json_to_distribution(d) for key, d in stored(_SEARCHED).items()}
        space |= {key: d for key, d in self.space.items() if key in given}
        space = {key: space[key] for key in (*self.space, *space) if key in space}
        first = within({key: d for key, d in space.items() if key in params}, params)
        return replace(self, config=replace(self.config, params=params), space=space, first=first)
