"""``cpgda forecast``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import label
from cp_benchmark.runs.question import forecast_options


def main(args: Namespace) -> dict[str, Any]:
    question = forecast_options(args.each, args.what, args.horizon, args.where, args.active)
    return label.main(Namespace(**vars(args) | question))
