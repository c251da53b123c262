"""Packs benchmark/results, and rewrites from it the docs' tables, the page of all tables beside
the runs, and the presets.

Run: python docs/update.py

A table stands between the comments ``<!-- table: NAME -->`` and ``<!-- end -->``. NAME is one of
``HEADLINES``, or a file that ``cpgda report`` writes.
"""

import hashlib
import re
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.patches import Rectangle

from cp_benchmark.report import sections_of
from cp_benchmark.report.blocks import Plot, Section, Table
from cp_benchmark.report.formats import markdown
from cp_benchmark.runs import presets
from cp_benchmark.suites.store import Store

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmark" / "results"
_SLOT = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ALL_TABLES = """\
# Every table

`python docs/update.py` writes this page from the runs in this folder.
[Results](../../docs/results.md) has the method, and `cpgda report` adds ranks and LaTeX.
"""
_FIELD = {
    "Field, development": "field-development-macro",
    "Field, held out": "field-held-out-macro",
}
_RIVALS = ["GCN", "Logistic regression", "LightGBM", "A2GNN", "DGSDA"]
_OURS = ["APPNP+CP", "cp-plus", "auto"]
_CP_MODELS = ["APPNP+CP", "GPRGNN+CP", "ElasticGNN+CP"]
HEADLINES = {
    "means": (
        {"Citation": "field-citation-micro", **_FIELD},
        ["GCN", "LightGBM", "DGSDA", *_OURS],
    ),
    "ordinary": ({**_FIELD, "Airports": "airports-micro"}, [*_RIVALS, *_OURS]),
    "one-graph": (
        {"Development": "growing-development-macro", "Held out": "growing-held-out-macro"},
        ["Label propagation", "LightGBM", "APPNP+CP", "auto"],
    ),
    "tuned": (
        {"Micro-F1": "tuned-micro", "Macro-F1": "tuned-macro"},
        [
            label + mark
            for label in (*_CP_MODELS, "APPNP without CP", "A2GNN", "DGSDA")
            for mark in ("", " (ORACLE)")
        ],
    ),
    "reproduction": (
        {
            "Citation, Micro-F1": "table2-micro",
            "Macro-F1": "table2-macro",
            "Twitch, Macro-F1": "table3-macro",
        },
        ["GCN", "UDAGCN", "ACDNE", "SpecReg", "A2GNN", "TDSS", "DGSDA", *_CP_MODELS, "cp-plus"],
    ),
}
"""For each, the tables that give its columns, and its rows."""


def preset_text() -> str:
    store = Store(RESULTS)
    runs = (store.run(cell[-1][0]) for cell in store.plans()["presets"]["cells"])
    return presets.text_of(run for run in runs if run and run["status"] == "done")


def means(name: str, tables: dict[str, Table]) -> Table:
    """The column of means over tasks from each of several tables."""
    columns, labels = HEADLINES[name]
    found = []
    for table in map(tables.__getitem__, columns.values()):
        place = table.header.index("Mean")
        found.append({row[0]: row[place].split()[0] for row in table.rows if row[place]})
    rows = [[label, *(column.get(label, "–") for column in found)] for label in labels]
    return Table(name, "", ["", *columns], rows)


def every_table(sections: list[Section]) -> str:
    parts = [_ALL_TABLES]
    for section in sections:
        parts.append(f"## {section.title}\n")
        for table in section.tables:
            if not table.name.endswith(("-ranked", "-effective")):
                parts += [f"`{table.name}`\n", markdown(table)]
        parts += [
            f"![{plot.title}](plots/{plot.name}.svg)\n" for plot in section.plots if plot.name
        ]
    return "\n".join(parts)


def texts(sections: list[Section]) -> dict[Path, str]:
    tables = {table.name: table for section in sections for table in section.tables}
    tables |= {name: means(name, tables) for name in HEADLINES}

    def filled(slot: re.Match[str]) -> str:
        return slot[1] + markdown(tables[slot[2]]) + slot[3]

    pages = {
        page: _SLOT.sub(filled, page.read_text(encoding="utf-8"))
        for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    }
    pages[RESULTS / "README.md"] = every_table(sections)
    return pages | {ROOT / "benchmark" / "cp_benchmark" / "runs" / presets.FILE.name: preset_text()}


def plots(sections: list[Section]) -> dict[Path, Plot]:
    found = (plot for section in sections for plot in section.plots if plot.name)
    return {RESULTS / "plots" / f"{plot.name}.svg": plot for plot in found}


def digest(plot: Plot) -> str:
    """A hash of the plotted numbers. The image's own bytes change with Matplotlib's version."""
    numbers: list[float] = []
    for axes in plot.figure.axes:
        numbers += [y for line in axes.lines for y in np.ravel(line.get_ydata())]
        numbers += [bar.get_height() for bar in axes.patches if isinstance(bar, Rectangle)]
    return hashlib.sha256(" ".join(f"{y:.3f}" for y in numbers).encode()).hexdigest()


if __name__ == "__main__":
    Store(RESULTS).pack()
    report = sections_of(RESULTS)
    for path, text in texts(report).items():
        path.write_text(text, encoding="utf-8")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cpgda"})
    for path, plot in plots(report).items():
        path.parent.mkdir(exist_ok=True)
        plot.figure.savefig(path, metadata={"Description": digest(plot), "Date": None})
