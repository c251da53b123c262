"""``cpgda explain``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, predict
from cp_benchmark.runs.explaining import explain


def _show(node: dict[str, Any]) -> None:
    if "typical" in node:
        display.say(
            f"{node['id']} is {node['label']:g}, where {node['typical']:g} is typical. The parts "
            "add up to the difference."
        )
    else:
        display.say(
            f"{node['id']} is {node['label']} ({node['probability']:.0%}) rather than "
            f"{node['runner_up']}. A positive part speaks for {node['label']}, in log odds."
        )
    if node["known"]:
        print("Its label is known. The parts are those of the model beneath.")
    if nearby := node.get("labels_nearby"):
        counts = ", ".join(f"{name} ({count:,})" for name, count in nearby.items())
        display.say(f"Its neighbours' known labels: {counts}.")
    if names := node["unexplained"]:
        display.say(f"The last row also has what cannot be explained: {', '.join(names)}.")
    rows = [[f["name"], f"{f['own']:+.2f}", f"{f['neighbours']:+.2f}"] for f in node["features"]]
    display.table("Columns and words", ["Feature", "Its own", "Its neighbours'"], rows)
    if not node["neighbours"] and not node["other_nodes"]:
        return
    rows = [["itself", node["label"], "", f"{node['itself']:+.2f}"]]
    rows += [
        [n["id"], n["label"], "yes" if n["linked"] else "no", f"{n['share']:+.2f}"]
        for n in node["neighbours"]
    ]
    rows += [
        [name, "", "", f"{node[key]:+.2f}"]
        for name, key in (("all others", "other_nodes"), ("the model's starting point", "bias"))
    ]
    display.table(
        f"Nodes ({'exact' if node['exact'] else 'approximate'})",
        ["Node", "Label", "Linked", "Part"],
        rows,
    )


def main(args: Namespace) -> dict[str, Any]:
    applied = predict.apply(args)
    nodes = [explain(applied, node) for node in args.ids]
    display.notices("note", applied.notes)
    for node in nodes:
        _show(node)
    if known := len(applied.known):
        print(f"KNOWN LABELS: {known:,} were used.")
    if applied.model.oracle_:
        print(display.ORACLE_MARK)
    return {"nodes": nodes, "known": known, "oracle": applied.model.oracle_}
