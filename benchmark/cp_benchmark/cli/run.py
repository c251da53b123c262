"""``cpgda run``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import choose
from cp_benchmark.runs import outputs, runner


def train(args: Namespace) -> dict[str, Any]:
    """Run what the flags say, and write it to any ``--out``."""
    if args.out:
        outputs.check_writable([args.out / name for name in outputs.RUN_FILES], args.overwrite)
    chosen = choose(args)
    with display.stages() as show:
        outcome = runner.run(
            chosen.task,
            chosen.config,
            chosen.seeds,
            args.device,
            args.plugin,
            coverage=args.coverage,
            progress=show,
        )
    outcome.result["known_files"] = chosen.known_files
    if args.out:
        outputs.write_run(args.out, chosen.task, outcome)
    return outcome.result


def main(args: Namespace) -> dict[str, Any]:
    result = train(args)
    display.show_scores(result)
    findings.show(result)
    if args.out:
        print(f"Wrote {', '.join(outputs.RUN_FILES)} to {args.out}")
    else:
        print("To keep the predictions and the model, pass --out DIR.")
    return result
