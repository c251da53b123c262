"""The command line's options. This imports nothing heavy, so that --help is quick."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any, NoReturn

from cp_plugins import __version__
from cp_plugins.errors import printable, without_passwords

COLUMN_ROLES = ("id", "label", "source", "target", "weight", "graph")
_GRAPH = "a dataset's name, a folder, table, graph file, workbook or database, or a URL"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(without_passwords(message)))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Of several graphs, the last is the target, wherever the options stand among them."""
        found, rest = super().parse_known_args(args, namespace)
        if getattr(found, "command", None) == "label":
            found.source += [found.target] if found.target else []
            while rest and not rest[0].startswith("-"):
                found.source.append(rest.pop(0))
            found.target = found.source.pop() if found.source[1:] else None
        return found, rest


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key.strip(), value.strip()


def _add_reading(parser: ArgumentParser, keep: str = "--keep") -> None:
    group = parser.add_argument_group("reading tables")
    names: dict[str, Any] = {"type": _listed, "action": "extend", "metavar": "NAME[,NAME]"}
    for role in COLUMN_ROLES:
        group.add_argument(f"--{role}-column", help=f"the {role} column's name", **names)
    group.add_argument("--categorical", help="columns to read as categories", **names)
    group.add_argument("--ignore", help="columns to leave out", **names)
    group.add_argument(keep, dest="keep", help="columns to use even if they seem to leak", **names)
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    merges = ("max", "min", "mean", "sum")
    group.add_argument(
        "--merge", choices=merges, help="for a repeated edge's weights; default: max"
    )
    group.add_argument(
        "--unlabelled", action="append", metavar="VALUE", help="a label that means none, such as -1"
    )
    what = "a sentence encoder, whose vectors join the words of each text"
    group.add_argument("--text-model", metavar="NAME_OR_FOLDER", help=what)
    what = "for several tables: their keys and times, as cpgda data --write-schema gives them"
    group.add_argument("--schema", dest="layout", metavar="FILE.toml", help=what)
    group.add_argument("--tables", help="for a database: the tables and views to read", **names)
    group.add_argument(
        "--as-of", metavar="DATE", help="for several tables: see no row from then on"
    )
    group.add_argument("--encoding", metavar="NAME", help="of text files; default: the likeliest")
    group.add_argument("--drop-unknown", action="store_true", help="drop edges to unknown nodes")
    group.add_argument("--dates", choices=("dmy", "mdy"), help="the order in dates like 01/02/2024")


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (CUDA if present), cpu or cuda[:N]")


def _share(text: str) -> float:
    if not 0 < (value := float(text)) < 1:
        raise ArgumentTypeError(f"expected a share between 0 and 1, such as 0.9, not {text!r}")
    return value


def _add_known(parser: ArgumentParser) -> None:
    what = "a table with id and label: target labels to use, which are then never scored"
    parser.add_argument("--known", action="append", default=[], metavar="FILE", help=what)


def _add_sets(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--coverage", type=_share, metavar="P", help="add sets that hold the true class this often")
    add("--calibrate", metavar="FILE", help="randomly drawn target labels, to guarantee coverage")
    add("--per-class", action="store_true", help="cover each class that often, also a rare one")


def _add_head(parser: ArgumentParser) -> None:
    what = "what to classify: node (the default), multilabel, edge, link or graph"
    parser.add_argument("--head", metavar="NAME", help=what)
    what = "one class, several labels or a number; default: by how they look"
    parser.add_argument("--label-type", choices=("class", "labels", "number"), help=what)


def _add_pooling(parser: ArgumentParser) -> None:
    names: dict[str, Any] = {"type": _listed, "action": "extend", "metavar": "NAME"}
    parser.add_argument("--candidate", help="one more candidate, or any method, for auto", **names)
    parser.add_argument("--without", help="a candidate or stage for auto to leave out", **names)


def _add_shares(parser: ArgumentParser) -> None:
    what = "the target's class shares, or estimate, or source; for auto and cp-plus"
    parser.add_argument("--shares", metavar="CLASS=P,...", help=what)


def _add_split(parser: ArgumentParser, training: bool = True) -> None:
    add = parser.add_argument_group("on one graph").add_argument
    add("--split", metavar="'COLUMN>=VALUE'", help="the target's rows, whose labels only score")
    if training:
        add("--time", metavar="COLUMN", help="validate on the latest labels")
        add("--group", metavar="COLUMN", help="validate on whole groups")


def _add_ranking(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--positive", metavar="CLASS", help="rank the rows by this class; default: a rare one")
    add("--budget", type=_positive, metavar="N", help="how many of the likeliest can be checked")


def _add_saved(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model.pt, or the folder that holds it")
    parser.add_argument("graph", help=_GRAPH)
    what = "estimate scales and class shares on this graph, instead of keeping the target's"
    parser.add_argument("--adapt", action="store_true", help=what)
    what = "for a forecast: ask at this date, and not at the tables' end"
    parser.add_argument("--at", metavar="DATE", help=what)
    _add_known(parser)
    _add_split(parser, training=False)
    _add_device(parser)
    _add_reading(parser)


def _add_callback(parser: ArgumentParser) -> None:
    text = "a plugin's callback, to watch each epoch"
    parser.add_argument("--callback", action="append", default=[], metavar="NAME", help=text)


def _add_edited(parser: ArgumentParser, what: str) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    choice: dict[str, Any] = {"dest": "edited", "action": "store_const"}
    add("--rerun", const="rerun", help=f"redo {what} whose plugin has been edited", **choice)
    add("--keep", const="keep", help="keep them: the edit changes no result", **choice)


def _add_table_out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def _add_model(parser: ArgumentParser, keep: str = "--keep") -> None:
    add = parser.add_argument
    add("--source", action="append", metavar="GRAPH", help=f"a labelled graph: {_GRAPH}")
    add(
        "--target",
        metavar="GRAPH",
        help="a second graph to classify; without both, a generated pair",
    )
    add("--method", metavar="NAME", help="default: plain")
    add("--backbone", metavar="NAME", help="default: the method's own; appnp for plain")
    add("--cascade", metavar="N", help="extra passes; default: 1 with an unfolded backbone")
    add("--align", metavar="LOSS[,LOSS]|none", help="default: the method's own; mmd for plain")
    add("--transform", metavar="NAME[,NAME]", help="more wrappers for the backbone")
    _add_head(parser)
    _add_pooling(parser)
    add("--select", metavar="RULE", help="default: source-val, or guarded-ami in a study")
    add("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a parameter")
    add("--config", type=Path, metavar="FILE", help="replay a result.json or config.json")
    add("--overwrite", action="store_true", help="replace earlier results in --out")
    _add_split(parser)
    _add_ranking(parser)
    _add_device(parser)
    _add_reading(parser, keep)


def make_parser() -> ArgumentParser:
    parser = _Parser(
        prog="cpgda", description="Learn from the labelled rows of a graph, and label the others."
    )
    parser.add_argument("--version", action="version", version=f"cpgda {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument(
            "--plugin", action="append", default=[], metavar="FILE.py", help="load a plugin file"
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    label = command("label", "Label the rows that lack a label, and say how far to trust that")
    add = label.add_argument
    add("source", nargs="+", help=f"a graph with labels, or several: {_GRAPH}")
    add("target", nargs="?", help="the graph to label; without one, the source's unlabelled rows")
    add("--out", type=Path, default=Path("result"), metavar="DIR", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace earlier results in --out")
    add("--seeds", type=_positive, metavar="N", help="run seeds 0 to N-1, and keep the first")
    add("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a parameter")
    what = "quick trains less; best adds adapted models, and takes longer"
    add("--effort", choices=("quick", "normal", "best"), default="normal", help=what)
    for extend in (_add_head, _add_known, _add_shares, _add_sets, _add_device, _add_reading):
        extend(label)
    for extend in (_add_split, _add_ranking, _add_pooling):
        extend(label)
    add("--backbone", metavar="NAME", help="of the network; default: adaptive")
    label.set_defaults(method="auto", config=None, preset=False)

    forecast = command("forecast", "Ask a database what each entity's events will come to")
    add = forecast.add_argument
    add(
        "source",
        metavar="database",
        help="a log, a folder of tables, a workbook, a SQL file or URL",
    )
    add("--each", required=True, metavar="TABLE[.COLUMN]", help="the entities, or the events' key")
    what = "count(TABLE), or sum, mean, min or max of (TABLE.COLUMN); with > 0 or the like, a yes"
    add("--what", required=True, metavar="QUESTION", help=what)
    add("--horizon", required=True, metavar="90d", help="how far ahead: h, d, w, mo or y")
    add("--where", action="append", metavar="'COLUMN>0'", help="which events count")
    add("--active", metavar="90d", help="only entities with such an event in this span before")
    add("--at", metavar="DATE", help="when the window starts; default: after the last event")
    add("--coverage", type=_share, metavar="P", help="of the intervals of numbers; default: 0.9")
    add("--out", type=Path, default=Path("result"), metavar="DIR", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace earlier results in --out")
    add("--seeds", type=_positive, metavar="N", help="run seeds 0 to N-1, and keep the first")
    add("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a parameter")
    for extend in (_add_device, _add_reading, _add_pooling):
        extend(forecast)
    forecast.set_defaults(method="auto", config=None, preset=False, target=None, head=None)

    run = command("run", "Adapt from a source graph to a target graph")
    for extend in (_add_model, _add_known, _add_shares, _add_sets, _add_callback):
        extend(run)
    run.add_argument("--preset", action="store_true", help="settings tuned for a paper's task")
    run.add_argument("--seeds", type=_positive, metavar="N", help="run seeds 0 to N-1; default: 1")
    run.add_argument("--out", type=Path, metavar="DIR", help="for results, model and predictions")

    predict = command("predict", "Classify a graph's nodes with a saved model")
    for extend in (_add_saved, _add_table_out, _add_sets, _add_ranking):
        extend(predict)

    adapt = command("adapt", "Improve saved models on a new graph, without their sources")
    add = adapt.add_argument
    add("model", type=Path, nargs="+", help="a model.pt, or the folder that holds it")
    add("graph", help=_GRAPH)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--overwrite", action="store_true", help="replace earlier results in --out")
    add("--method", metavar="NAME", help="a source-free method; default: cp-free")
    for part in ("backbone", "cascade", "align", "select"):
        add(f"--{part}", help="as in run")
    add("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="a parameter")
    for extend in (_add_known, _add_device, _add_reading):
        extend(adapt)

    ask = command("ask", "Choose the nodes whose labels would help most")
    _add_saved(ask)
    _add_table_out(ask)
    ask.add_argument("--count", type=_positive, required=True, metavar="N", help="how many")

    explain = command("explain", "Show the columns, words and neighbours behind a node's label")
    _add_saved(explain)
    explain.add_argument("ids", nargs="+", metavar="ID", help="the nodes' ids")

    tune = command("tune", "Search for good settings without target labels")
    _add_model(tune, keep="--keep-column")  # its --keep is about trials
    _add_edited(tune, "the trials")
    _add_callback(tune)
    add = tune.add_argument
    add("--trials", type=_positive, metavar="N", help="in all; default: 30, or the whole grid")
    add("--sampler", choices=("tpe", "random", "grid"), default="tpe")
    add("--search-seed", type=int, default=0, metavar="N", help="of the sampler; default: 0")
    add(
        "--space",
        type=_pair,
        action="append",
        default=[],
        metavar="KEY=RANGE",
        help="narrow or add a parameter: LOW:HIGH, LOW:HIGH:log or A,B,C",
    )
    add("--no-prune", action="store_true", help="train every trial to the end")
    add(
        "--ensemble",
        type=_positive,
        metavar="N",
        help="also write the mean of the N best trials, to DIR/ensemble",
    )
    add("--storage", metavar="URL", help="default: SQLite, in DIR/study.db")
    add("--study", default="cpgda", metavar="NAME")
    add("--jobs", type=_positive, default=1, metavar="N", help="worker processes")
    add("--seeds", type=_positive, metavar="N", help="seeds for the final refit; default: 3")
    add("--out", type=Path, default=Path("cpgda-study"), metavar="DIR", help="default: %(default)s")

    bench = command("bench", "Run a suite of experiments, or a timing benchmark")
    add = bench.add_argument
    add("suite", help="a suite file, paper, rules, ...; scoreboard, forecasts; speed, peer, ...")
    add("--out", type=Path, metavar="DIR", help="a suite resumes from what is there")
    add("--only", type=_listed, metavar="NAME[,NAME]", help="only these experiments or parts")
    add("--tasks", type=_listed, metavar="S:T[,S:T]", help="only these tasks")
    add("--configs", type=_listed, metavar="LABEL[,LABEL]", help="only these configurations")
    add("--seeds", type=_positive, metavar="N", help="only the first N seeds")
    add("--jobs", type=_positive, default=1, metavar="N", help="local worker processes")
    add("--dask", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--overwrite", action="store_true", help="replace timings or a scoreboard in --out")
    _add_device(bench)
    _add_callback(bench)
    _add_edited(bench, "the runs")

    report = command("report", "Turn a suite's or a run's folder into a page and tables")
    report.add_argument("folder", type=Path, metavar="DIR")
    report.add_argument("--out", type=Path, metavar="DIR", help="default: DIR/report")
    report.add_argument("--overwrite", action="store_true", help="replace files of no report too")

    data = command("data", "Show what was understood of a graph, or how two differ")
    data.add_argument("graph", help=_GRAPH)
    data.add_argument("other", nargs="?", help="a second graph")
    what = "for several tables: write their keys and times, to correct for --schema"
    data.add_argument("--write-schema", type=Path, metavar="FILE.toml", help=what)
    data.add_argument("--overwrite", action="store_true", help="replace an existing file")
    _add_head(data)
    _add_reading(data)

    command("list", "List methods, backbones, losses and all other plugins, with their parameters")
    return parser
