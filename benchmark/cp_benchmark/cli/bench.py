"""``cpgda bench``."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.data import text_model
from cp_benchmark.runs import outputs
from cp_benchmark.runs.environment import environment
from cp_benchmark.suites import execute, scoreboard
from cp_benchmark.suites.plan import Plan, Run, make_plan
from cp_benchmark.suites.store import Store
from cp_plugins import storage
from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry import make_registry
from cp_plugins.registry.files import edited
from cp_plugins.training.devices import resolve_device

TIMINGS = ("speed", "peer", "tuning", "reading", "forecasts")


def _also_measuring(run: Run, metrics: Iterable[str]) -> Run:
    return replace(run, metrics=tuple(dict.fromkeys((*metrics, *run.metrics))))


def _selected(plan: Plan, args: Namespace) -> dict[str, Run]:
    cells = plan.cells
    for what, wanted in (("experiment", args.only), ("task", args.tasks), ("label", args.configs)):
        present = {getattr(cell, what) for cell in cells}
        for name in set(wanted or ()) - present:
            raise ConfigError(unknown(what, name, present))
        cells = [cell for cell in cells if not wanted or getattr(cell, what) in wanted]
    everything, chosen = {k: run for cell in plan.cells for k, run in cell.runs.items()}, {}
    for key, run in (item for cell in cells for item in list(cell.runs.items())[: args.seeds]):
        if run.study:
            chosen[run.study] = everything[run.study]
        chosen[key] = _also_measuring(run, chosen.get(key, run).metrics)  # experiments share runs
    return chosen


def _records(runs: dict[str, Run], store: Store, args: Namespace) -> execute.Records:
    """First the studies, and then the runs, which may need what those chose."""
    plugins = tuple(args.plugin)
    for searching in (True, False):
        part = {key: run for key, run in runs.items() if bool(run.search) == searching}
        studies: Any = {run.study: store.run(run.study) for run in part.values() if run.study}
        setting = execute.Setting(
            tuple(args.callback), store.folder.absolute() / "studies", studies
        )
        if args.dask and part:
            yield from execute.on_dask(part, args.device, plugins, args.dask, setting)
        elif args.jobs > 1:
            yield from execute.in_processes(part, args.device, plugins, args.jobs, setting)
        else:
            yield from execute.in_process(part, args.device, plugins, setting)


def _stale(store: Store, chosen: dict[str, Run], args: Namespace) -> list[str]:
    """The stored runs whose plugins have been edited, unless the user keeps them."""
    registry, keys, names = make_registry(args.plugin), [], set()
    for key, run in chosen.items():
        if "plugins" in (record := store.run(key) or {}):
            now = execute.plugin_records(run, registry)
            if (changed := edited(record["plugins"], now)) and args.edited == "keep":
                store.save_run(
                    key, record | {"plugins": now, "plugin_files": registry.file_hashes(now)}
                )
            elif changed:
                keys.append(key)
                names.update(changed)
    if keys and args.edited is None:
        warning = (
            f"the {' and the '.join(sorted(names))} changed since {len(keys)} stored runs were "
            "made. Pass --rerun to do them again, or --keep if the edit changes no result"
        )
        display.notices("warning", [warning])
    return keys


def _metrics(store: Store, key: str, known: list[str]) -> list[str]:
    return [name for name in (store.run(key) or {}).get("metrics", ()) if name in known]


def _execute(runs: dict[str, Run], store: Store, args: Namespace) -> int:
    """Store each run as it ends, and count those that failed."""
    records = _records(runs, store, args)
    failed, start = 0, time.monotonic()
    with display.progress_bar("Runs") as show:
        for done, (key, record) in enumerate(records, 1):
            store.save_run(key, record)
            show(done, len(runs))
            if record["status"] == "failed":
                failed += 1
                name = f"{record['config']['method']} on {record['source']} → {record['target']}"
                display.notices("failed", [f"{name}, seed {record['seed']}: {record['error']}"])
            if not sys.stderr.isatty():
                left = timedelta(seconds=round((time.monotonic() - start) * (len(runs) / done - 1)))
                print(f"{done}/{len(runs)} runs, about {left} left", file=sys.stderr)
    return failed


def _run_suite(args: Namespace) -> dict[str, Any]:
    if args.out is None:
        raise ConfigError("a suite needs --out DIR")
    store = Store(args.out)
    plan = make_plan(args.suite, tuple(args.plugin), store)
    args.plugin = plugins = plan.plugins
    chosen, registry = _selected(plan, args), make_registry(plugins)
    known = registry.names("metric")
    for name in args.callback:
        registry.get("callback", name)
    display.notices("warning", plan.notes)
    store.save_plan(plan.name, plan.to_json())
    stale = _stale(store, chosen, args)
    again = set(stale if args.edited else ())
    runs = {
        # A run that is done again for one more metric keeps those that it had.
        key: _also_measuring(run, _metrics(store, key, known))
        for key, run in chosen.items()
        if {key, run.study} & again or not store.is_done(key, run.metrics)
    }
    print(f"{plan.name}: {len(chosen) - len(runs)} runs are stored, and {len(runs)} are to do")
    failed = _execute(runs, store, args)
    print(f"{len(runs) - failed} ran and {failed} failed. Next: cpgda report {args.out}")
    counts = {"stored": len(chosen) - len(runs), "ran": len(runs) - failed, "failed": failed}
    return counts | ({"stale": len(stale)} if stale and not again else {})


def _run_scoreboard(args: Namespace) -> dict[str, Any]:
    """Every run is done afresh, since it is the code that is on trial."""
    plan = make_plan(scoreboard.NAME, tuple(args.plugin))
    runs = _selected(plan, args)
    if args.out:
        if args.only or args.tasks or args.configs or args.seeds:
            raise ConfigError("--out stores a whole scoreboard, so it takes no part of one")
        outputs.check_writable([args.out / scoreboard.FILE.name], args.overwrite)
    before = scoreboard.stored_entries()
    with TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        failed = _execute(runs, store, args)
        records: dict[str, Any] = {key: store.run(key) for key in runs}
    found = scoreboard.entries(plan.cells, records)
    if args.out and not failed:
        first = next(iter(records.values()))
        machine = {key: first[key] for key in environment(resolve_device("cpu"))}
        scoreboard.write(args.out / scoreboard.FILE.name, found, machine)
    rows = scoreboard.compare(found, before)
    _show_scoreboard(rows)
    unknown_names = {entry.name for entry in found} - {row.name for row in rows}
    display.notices(
        "failed", [f"{', '.join(n)} has no stored score" for n in sorted(unknown_names)]
    )
    fallen = sum(row.fell for row in rows)
    print(f"{fallen} of {len(rows)} scores fell, and {failed} runs failed.")
    return {
        "rows": [vars(row) | {"fell": row.fell} for row in rows],
        "failed": failed + fallen + len(unknown_names),
    }


def _show_scoreboard(rows: list[scoreboard.Comparison]) -> None:
    header = ["Kind", "Method", "Task", "Measure", "Now", "Stored", "Tolerance", ""]
    cells = []
    for row in rows:
        figures = [f"{value:.4g}" for value in (row.now, row.stored)]
        cells.append([*row.name, *figures, f"{row.tolerance:.2g}", "FELL" if row.fell else ""])
    display.table("Scoreboard", header, cells)


def _run_timings(args: Namespace) -> dict[str, Any]:
    module = import_module(f"cp_benchmark.timing.{args.suite}")
    parts = module.PARTS | getattr(module, "ON_REQUEST", {})
    for name in set(args.only or ()) - parts.keys():
        raise ConfigError(unknown("part", name, parts))
    names, answer = args.only or list(module.PARTS), {}
    paths = {n: args.out / "timings" / f"{args.suite}-{n}.json" for n in names if args.out}
    outputs.check_writable(paths.values(), args.overwrite)
    device = resolve_device(args.device)
    for name in names:
        rows = parts[name](str(device))
        answer[name] = {**storage.stamp("benchmark"), **environment(device), "rows": rows}
        cells = [
            [display.number(v, 3) if isinstance(v, float) else v for v in r.values()] for r in rows
        ]
        display.table(f"{args.suite}: {name}", list(rows[0]), cells)
        if args.out:
            storage.write_json(paths[name], answer[name])
    return answer


def main(args: Namespace) -> dict[str, Any]:
    if not args.dask:  # then the device is the workers'
        resolve_device(args.device)
    with text_model.on("auto" if args.dask else args.device):  # a plan reads its tasks
        if args.suite == scoreboard.NAME:
            return _run_scoreboard(args)
        return _run_timings(args) if args.suite in TIMINGS else _run_suite(args)
