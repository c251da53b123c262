"""``cpgda label``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings, run
from cp_benchmark.labelling import FILES, REPORT, write_labels
from cp_benchmark.report.findings import candidates, importance
from cp_benchmark.report.findings import tables as database
from cp_benchmark.runs import outputs


def main(args: Namespace) -> dict[str, Any]:
    with outputs.reserved(args.out, FILES, args.overwrite):
        outcome = run.train(args)
        write_labels(args.out, outcome)
    result, page = outcome.result, args.out / REPORT
    tables = database(result)
    if "forecast" not in result:
        tables += candidates(result) + importance(result)
    tables += findings.likeliest(outcome.prediction)
    findings.show(result, tables)
    display.say(f"Wrote {args.out / 'predictions.csv'}, the model and {page}")
    return result
