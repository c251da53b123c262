"""``cpgda run``."""

import io
from argparse import Namespace
from contextlib import redirect_stderr
from importlib import import_module
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import choose
from cp_benchmark.runs import outputs, runner
from cp_plugins.training import processes


def train(args: Namespace) -> runner.Outcome:
    chosen = choose(args)
    with display.stages() as show:
        outcome = runner.run(
            chosen.task,
            chosen.config,
            chosen.seeds,
            args.device,
            args.plugin,
            getattr(args, "callback", ()),
            coverage=args.coverage,
            per_class=getattr(args, "per_class", False),
            progress=show,
            checkpoint=args.out.resolve() if args.out else None,
        )
    outcome.result["known_files"] = chosen.known_files
    sets = {key: getattr(args, key, None) for key in ("coverage", "calibrate", "per_class")}
    outcome.result["sets_asked"] = {key: value for key, value in sets.items() if value}
    return outcome


def main(args: Namespace) -> dict[str, Any]:
    if args.out:
        with outputs.reserved(args.out, outputs.RUN_FILES, args.overwrite):
            outcome = train(args)
            with outputs.renewed(args.out) as aside:
                outputs.write_files(aside, outcome)
    else:
        outcome = train(args)
    result = outcome.result
    display.show_scores(result)
    findings.show(result)
    if args.out:
        print(f"Wrote {', '.join(outputs.RUN_FILES)} to {args.out}")
    else:
        print("To keep the predictions and the model, pass --out DIR.")
    return result


def under_torchrun(args: Namespace) -> dict[str, Any] | None:
    """Every process trains, and the first alone reports and writes."""
    with processes.joined(args.device):
        if processes.rank() == 0:
            return import_module(f"{__package__}.{args.command}").main(args)
        with redirect_stderr(io.StringIO()):
            train(args)
        return None
