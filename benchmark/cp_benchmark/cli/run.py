"""``cpgda run``."""

from argparse import Namespace
from itertools import count
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.cli.choices import choose
from cp_benchmark.runs import outputs, runner


def main(args: Namespace) -> dict[str, Any]:
    if args.out:
        outputs.check_writable([args.out / name for name in outputs.RUN_FILES], args.overwrite)
    chosen = choose(args)
    done = count(1)
    with display.progress_bar("Epochs") as show:
        callbacks = [lambda epoch: show(next(done), epoch.total * len(chosen.seeds))]
        outcome = runner.run(
            chosen.task, chosen.config, chosen.seeds, args.device, args.plugin, callbacks
        )
    display.show_result(outcome.result)
    if args.out:
        outputs.write_run(args.out, chosen.task, outcome)
        print(f"Wrote {', '.join(outputs.RUN_FILES)} to {args.out}")
    else:
        print("To keep the predictions and the model, pass --out DIR.")
    return outcome.result
