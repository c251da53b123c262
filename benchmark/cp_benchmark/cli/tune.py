"""``cpgda tune``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.cli import display, findings
from cp_benchmark.cli.choices import choose
from cp_benchmark.tuning import tune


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
    print(
        f"Wrote the study to {args.out}. Replay it with: cpgda run --config {args.out}/config.json"
    )
    return result
