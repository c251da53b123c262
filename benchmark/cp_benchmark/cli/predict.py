"""``cpgda predict``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import read_options
from cp_benchmark.runs import outputs
from cp_benchmark.runs.applying import Applied, load_model


def apply(args: Namespace) -> Applied:
    model = load_model(args.model, args.device, args.plugin)
    return Applied.to(
        model, args.graph, read_options(args), args.known, getattr(args, "adapt", False)
    )


def main(args: Namespace) -> dict[str, Any]:
    outputs.check_format(args.out)
    outputs.check_writable([args.out], args.overwrite)
    per_class = getattr(args, "per_class", False)
    prediction = apply(args).prediction(args.coverage, args.calibrate, per_class)
    found = prediction.to_json()
    outputs.write_columns(args.out, columns := prediction.table())
    display.notices("note", found["notes"])
    findings.show(found, findings.likeliest(prediction))
    print(f"Wrote the labels of {len(columns['label']):,} {found['items']} to {args.out}")
    return {**found, "out": str(args.out)}
