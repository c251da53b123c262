"""Merges a stored config with the flags into what ``run`` and ``tune`` are to do."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.data.catalogue import SYNTHETIC
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.task import Task
from cp_benchmark.runs import folders
from cp_benchmark.runs.effort import NORMAL
from cp_benchmark.runs.presets import with_preset
from cp_benchmark.runs.question import Question
from cp_plugins import migrations, storage
from cp_plugins.errors import ConfigError, InputError, unknown
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD, SHARES
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.training.devices import resolve_device

_NAMES = ("method", "backbone", "cascade", "align", "transform", "select", "head")
_BRING_PARAMETERS = ("features", "candidates")


@dataclass(frozen=True)
class Choices:
    task: Task
    config: Config
    seeds: list[int]
    known_files: list[str] = field(default_factory=list)


def read_options(args: Namespace, stored: dict[str, Any] | None = None) -> ReadOptions:
    known = ReadOptions.__dataclass_fields__
    for key in (stored or {}).keys() - known:
        raise ConfigError(unknown("read option", key, known))
    given = {key: value for key in known if (value := getattr(args, key, None))}
    return ReadOptions(**(stored or {}) | given)


def _read_stored(path: Path) -> dict[str, Any]:
    """A result, a study's config, or a bare object with ``Config``'s keys."""
    folders.finish(path.parent)
    stored = storage.read_json(path)
    if isinstance(stored, dict) and "format" in stored:
        stored = migrations.upgraded("result" if "runs" in stored else "config", stored, path)
    elif isinstance(stored, dict) and "config" not in stored:
        outer = {key: stored.pop(key) for key in ("source", "target", "seeds") if key in stored}
        stored = {**outer, "config": stored}
    if not isinstance(stored, dict) or not isinstance(stored.get("config"), dict):
        raise InputError(f"{path} holds no config")
    return stored


def _pooling(args: Namespace, config: Config, registry: Registry) -> list[tuple[str, str]]:
    """``--candidate`` and ``--without`` as parameters."""
    flags = {
        "candidates": getattr(args, "candidate", None),
        "without": getattr(args, "without", None),
    }
    settings = [(key, ",".join(names)) for key, names in flags.items() if names]
    if settings and not registry.get("method", config.method).pools:
        raise ConfigError(f"{config.method} pools no candidates: use --method auto")
    return settings


def _config(args: Namespace, stored: dict[str, Any], registry: Registry, reopen: bool) -> Config:
    """With ``reopen``, stored values of tunable parameters are dropped, which leaves them free."""
    base = Config.from_dict(stored)
    flags = {key: value for key in _NAMES if (value := getattr(args, key, None)) is not None}
    if flags.get("method", base.method) != base.method:
        base = Config(
            select=base.select, head=base.head
        )  # another method's choices do not carry over
    elif base.backbone == "none" and "backbone" in flags:
        base = replace(base, cascade=AUTO)
    config = replace(base, **flags)
    settings = [*_pooling(args, config, registry), *args.set]
    given = {**base.params, **dict(settings)} if isinstance(base.params, dict) else {}
    inputs = {key: given[key] for key in _BRING_PARAMETERS if key in given}
    recipe = Recipe(replace(config, params=inputs), registry)
    params = {}
    if base.params:  # keep those that still apply after the flags
        before = Recipe(base, registry)
        params = {before.key(name): value for name, value in base.params.items()}
        kept = {k for k, p in recipe.declared.items() if not (reopen and (p.search or p.grid))}
        params = {key: value for key, value in params.items() if key in kept}
    config = replace(config, params=params | {recipe.key(name): value for name, value in settings})
    Recipe(config, registry)
    return config


def _graphs(args: Namespace, stored: dict[str, Any]) -> tuple[Any, str | None]:
    """The source or sources, and the target unless it is within the source."""
    source = stored.get("source") if args.source is None else args.source
    target = args.target
    if target is None and not stored.get("one_graph"):
        target = stored.get("target")
    if args.source is None and stored.get("sources"):
        source = [entry["name"] for entry in stored["sources"]]
    if isinstance(source, list) and len(source) == 1:
        (source,) = source
    if source is None and target is not None:
        raise ConfigError("give both --source and --target, or neither for a generated pair")
    return SYNTHETIC if source is None else (source, target)


def choose(args: Namespace, tuning: bool = False) -> Choices:
    """Check every choice, and only then load the graphs."""
    stored = _read_stored(args.config) if args.config else {}
    if stored.get("plugin_files") and not args.plugin:
        files = ", ".join(stored["plugin_files"])
        display.notices("note", [f"{args.config} was made with --plugin {files}: pass that again"])
    for key, value in stored.get("sets_asked", {}).items():
        setattr(args, key, getattr(args, key, None) or (None if tuning else value))
    registry = make_registry(args.plugin)
    source, target = _graphs(args, stored)
    known = getattr(args, "known", None) or stored.get("known_files", [])
    reopen = tuning and "format" in stored
    shares = getattr(args, "shares", None)
    settings = [*args.set, ("shares", shares)] if shares else args.set

    def configure(head: str) -> Config:
        method = args.method or stored.get("config", {}).get("method", Config.method)
        if shares and SHARES not in registry.get("method", method).params:
            raise ConfigError(f"{method} takes no --shares: use cpgda label, or --method cp-plus")
        flags = Namespace(**vars(args) | {"head": head, "set": settings})
        config = _config(flags, stored.get("config", {}), registry, reopen)
        if not tuning and args.preset:
            return with_preset(config, str(source), str(target), registry)
        return config

    resolve_device(args.device)
    question = Question(
        source,
        target,
        read_options(args, stored.get("read_options")),
        head=args.head or (stored["config"].get("head", DEFAULT_HEAD) if stored else None),
        label_type=getattr(args, "label_type", None),
        infers_type=not stored,
        known=known or None,
        calibration=getattr(args, "calibrate", None),
        device=args.device,
    )
    sets = any(getattr(args, key, None) for key in ("coverage", "calibrate", "per_class"))
    effort = getattr(args, "effort", NORMAL)
    task, config = question.posed(configure, registry, dict(settings), sets, effort)
    display.notices("note", task.notes)
    if not (args.source or args.target):
        changed = [k for k, v in stored.get("data_hashes", {}).items() if task.hashes.get(k) != v]
        display.notices(
            "warning", [f"the {k} data has changed since {args.config}" for k in changed]
        )
    seeds = args.seeds or stored.get("seeds", 3 if tuning else 1)
    return Choices(
        task, config, seeds if isinstance(seeds, list) else list(range(int(seeds))), known
    )
