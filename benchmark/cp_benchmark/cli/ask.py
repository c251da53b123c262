"""``cpgda ask``."""

from argparse import Namespace
from typing import Any

import numpy as np

from cp_benchmark.cli import display, predict
from cp_benchmark.runs import outputs


def main(args: Namespace) -> dict[str, Any]:
    outputs.check_format(args.out)
    outputs.check_writable([args.out], args.overwrite)
    applied = predict.apply(args)
    ids = applied.dataset.rows.node_ids[applied.model.ask(applied.graph, args.count)].tolist()
    outputs.write_columns(
        args.out, {"id": np.array(ids, object), "label": np.full(len(ids), "", object)}
    )
    display.notices("note", applied.notes)
    answers = (
        "numbers"
        if applied.options.numeric
        else f"{', '.join(applied.classes[:8])}, or a new class"
    )
    display.say(
        f"Wrote {len(ids):,} ids to {args.out}. Fill in their labels ({answers}), and run cpgda "
        f"label again with --known {args.out}"
    )
    if known := len(applied.known):
        print(f"The {known:,} known nodes were left out: pass their file with --known too.")
    if applied.model.oracle_:
        print(display.ORACLE_MARK)
    return {"ids": ids, "out": str(args.out), "known": known, "oracle": applied.model.oracle_}
