"""Tables and progress bars. Users' text is never read as markup or control codes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cp_benchmark.names import has_numbers, quantity, score_names
from cp_plugins.errors import printable

ORACLE_MARK = "ORACLE: target labels chose this model, so its score is no fair result"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        grid.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 160)
    console.print(Text(printable(title), style="bold"), soft_wrap=True)
    console.print(grid)
    console.print()


def say(text: str) -> None:
    print(printable(text))


def notices(kind: str, messages: Iterable[str]) -> None:
    for message in messages:
        print(f"{kind}: {printable(message)}", file=sys.stderr)


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the count done so far, and the total."""
    columns = (
        progress.TextColumn(what),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        speed_estimate_period=1800,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """Progress through named stages: a bar on a terminal, and else a line as each begins."""
    with ExitStack() as bars:
        shown: dict[str, Callable[[int, int], None]] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in shown:
                bars.close()
                shown.clear()
                shown[stage] = bars.enter_context(progress_bar(stage))
                if not sys.stderr.isatty():
                    print(f"{stage}: {done}/{total}", file=sys.stderr)
            shown[stage](done, total)

        yield show


def _spread(result: dict[str, Any], key: str) -> str:
    if result[key] is None or len(result["runs"]) == 1:
        return number(result[key])
    return f"{result[key]:.2f} ± {result[f'{key}_std']:.2f}"


def _title(result: dict[str, Any]) -> str:
    config = result["config"]
    parts = ", ".join(f"{key} {config[key]}" for key in ("backbone", "cascade", "align", "select"))
    graphs = f"{result['source']} → {result['target']}"
    return f"{graphs}: {config['method']} ({parts}) on {result['device']}"


def _show_errors(result: dict[str, Any]) -> None:
    names = score_names(result)
    named = [(run["seed"], run) for run in result["runs"]]
    named += [("mean", result)] if len(named) > 1 else []
    named += [("a constant", result["majority"])] if result["majority"] else []
    rows = [[name, *(quantity(own.get(key)) for key in names)] for name, own in named]
    table(_title(result), ["Seed", *names.values()], rows)


def show_scores(result: dict[str, Any]) -> None:
    if has_numbers(result):
        _show_errors(result)
        return
    config, runs = result["config"], result["runs"]
    keys = ["source_validation", "confidence"]
    names = score_names(result)
    header = ["Seed", names["source_validation"], "Confidence", "Epoch", "Seconds"]
    if "average_precision" in runs[0]:
        keys[:0], header[1:1] = ["roc_auc", "average_precision"], ["ROC-AUC", "Average precision"]
    if scored := result["majority"] is not None:
        keys[:0], header[1:1] = ["macro_f1", "micro_f1"], ["Macro-F1", names["micro_f1"]]
    rows = [
        [
            run["seed"],
            *(number(run[key]) for key in keys),
            run["best_epoch"],
            number(run["seconds"], 1),
        ]
        for run in runs
    ]
    if len(runs) > 1:
        rows.append(["mean ± sd", *(_spread(result, key) for key in keys)])
    if scored:
        rows.append(["majority class", *(number(result["majority"][key]) for key in keys[:2])])
    table(_title(result), header, rows)
    if not scored:
        shares = zip(result["classes"], runs[0]["class_balance"], strict=True)
        rows = [[name, f"{share:.1%}"] for name, share in shares]
        table("The target has no labels, so it has no score", ["Class", "Predicted share"], rows)
    if result["synthetic"]:
        print("These graphs are synthetic. For real ones, pass --source and --target.")
    if rule := runs[0].get("epoch_rule"):
        print(f"The rule {rule} chose the epoch, in place of {config['select']}.")


def show_marks(found: dict[str, Any]) -> None:
    if found["oracle"]:
        print(ORACLE_MARK)
    notices("warning", found["warnings"])
