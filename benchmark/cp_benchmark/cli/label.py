"""``cpgda label``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import findings, run
from cp_benchmark.labelling import REPORT
from cp_benchmark.report import write_report
from cp_benchmark.report.findings import candidates
from cp_benchmark.runs import outputs


def main(args: Namespace) -> dict[str, Any]:
    outputs.check_writable([args.out / REPORT], args.overwrite)
    result = run.train(args)
    page = write_report(args.out, args.out / REPORT.parent)
    findings.show(result, candidates(result))
    print(f"Wrote {args.out / 'predictions.csv'}, the model and {page}")
    return result
