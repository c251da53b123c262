"""``cpgda adapt``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import read_options
from cp_benchmark.labelling import FILES, REPORT, write_labels
from cp_benchmark.runs import outputs
from cp_benchmark.runs.adapting import adapt
from cp_benchmark.runs.applying import load_model

_CHOICES = ("method", "backbone", "cascade", "align", "select")


def main(args: Namespace) -> dict[str, Any]:
    choices = {key: value for key in _CHOICES if (value := getattr(args, key)) is not None}
    models = {str(path): load_model(path, args.device, args.plugin) for path in args.model}
    with outputs.reserved(args.out, FILES, args.overwrite):
        with display.stages() as show:
            outcome = adapt(
                models,
                args.graph,
                read_options(args),
                args.known,
                show,
                params=dict(args.set),
                **choices,
            )
        write_labels(args.out, outcome)
    display.notices("note", outcome.result["notes"])
    findings.show(outcome.result)
    display.say(f"Wrote {args.out / 'predictions.csv'}, the model and {args.out / REPORT}")
    return outcome.result
