"""``cpgda tune``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import choose
from cp_benchmark.tuning import ensembles, tune


def main(args: Namespace) -> dict[str, Any]:
    chosen = choose(args, tuning=True)
    with display.progress_bar("Trials") as show:
        result = tune(
            chosen.task,
            chosen.config,
            trials=args.trials,
            out=args.out,
            sampler=args.sampler,
            space=dict(args.space),
            prune=not args.no_prune,
            storage=args.storage,
            study=args.study,
            jobs=args.jobs,
            seeds=chosen.seeds,
            device=args.device,
            plugins=args.plugin,
            overwrite=args.overwrite,
            progress=show,
            edited=args.edited,
            search_seed=args.search_seed,
            callbacks=args.callback,
            ensemble=args.ensemble,
        )
    study = result["study"]
    counts = ", ".join(f"{count} {state}" for state, count in study["trials"].items())
    title = (
        f"Best of {counts}: trial {study['best_trial']}, {study['rule']} {study['best_score']:.4f}"
    )
    rows = [
        [key, f"{v:.4g}" if isinstance(v, float) else v] for key, v in study["best_params"].items()
    ]
    display.table(title, ["Parameter", "Value"], rows)
    display.show_scores(result)
    findings.show(result)
    if mean := result.get("ensemble"):
        trials = ", ".join(map(str, mean["trials"]))
        score = "" if mean["micro_f1"] is None else f", with Micro-F1 {mean['micro_f1']:.2f},"
        print(f"The ensemble of the trials {trials}{score} is in {args.out}/{ensembles.FOLDER}.")
    print(
        f"Wrote the study to {args.out}. Replay it with: cpgda run --config {args.out}/config.json"
    )
    return result
