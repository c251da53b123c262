"""``cpgda predict``."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.cli.choices import read_options
from cp_benchmark.data.readers import load
from cp_benchmark.data.schema import encode
from cp_benchmark.data.task import class_numbers
from cp_benchmark.runs import outputs, scoring
from cp_plugins.adapter import GraphAdapter
from cp_plugins.registry import make_registry


def main(args: Namespace) -> dict[str, Any]:
    outputs.check_writable([args.out], args.overwrite)
    path = args.model / "model.pt" if args.model.is_dir() else args.model
    model = GraphAdapter.load(path, args.device, args.plugin)
    schema = model.metadata_.get("schema", {"kind": "matrix"})
    classes = model.metadata_.get("classes") or [str(c) for c in model.classes_]
    fields = schema.get("fields", [])
    options = replace(
        read_options(args, {**model.metadata_.get("read_options", {}), "decimal": None}),
        features=[field["name"] for field in fields],
        categorical=[field["name"] for field in fields if "levels" in field],
    )
    dataset = load(args.graph, options, make_registry(args.plugin))
    notes = list(dataset.notes)
    probabilities = model.predict_proba(encode(dataset, schema, notes))
    outputs.write_predictions(args.out, dataset.node_ids, probabilities, classes, model.oracle_)
    display.notices("note", notes)
    print(f"Wrote the labels of {len(probabilities):,} nodes to {args.out}")
    scores = scoring.f1(class_numbers(dataset, classes), probabilities.argmax(1))
    if dataset.labels is not None:
        print(f"Macro-F1 {scores['macro_f1']:.2f}, Micro-F1 {scores['micro_f1']:.2f}")
    if model.oracle_:
        print(display.ORACLE_MARK)
    return {"nodes": len(probabilities), "out": str(args.out), "oracle": model.oracle_, **scores}
