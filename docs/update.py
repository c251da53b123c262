"""Packs benchmark/results, and rewrites the docs' tables and plots, and the presets, from it.

Run: python docs/update.py

A table stands between the comments ``<!-- table: NAME -->`` and ``<!-- end -->``, where NAME is
that of a file that ``cpgda report`` writes. Each named plot goes to ``plots/NAME.svg``.
"""

import hashlib
import re
from pathlib import Path
from statistics import mean

import matplotlib
import numpy as np
from matplotlib.patches import Rectangle

from cp_benchmark.report import sections_of
from cp_benchmark.report.blocks import Plot, Section, Table
from cp_benchmark.report.experiment import experiments
from cp_benchmark.report.formats import markdown
from cp_benchmark.runs import presets
from cp_benchmark.suites.store import Store

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmark" / "results"
_SLOT = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def preset_text() -> str:
    store = Store(RESULTS)
    runs = (store.run(cell[-1][0]) for cell in store.plans()["presets"]["cells"])
    return presets.text_of(run for run in runs if run and run["status"] == "done")


def means() -> Table:
    """The README's table. Each cell is a mean over tasks of the mean over seeds."""
    found = {experiment.name: experiment for experiment in experiments(Store(RESULTS))}
    ours = {
        "No adaptation (GCN)": "GCN",
        "Best baseline": "",
        "The paper's model": "APPNP+CP",
        "cp-plus": "cp-plus",
        "auto": "auto",
    }
    columns = {
        "Citation, Micro-F1": ("micro_f1", "table2", "field-citation"),
        "Field, development, Macro-F1": ("macro_f1", "field-development"),
        "Field, held out, Macro-F1": ("macro_f1", "field-held-out"),
    }
    rows = [[name] for name in ours]
    for metric, *names in columns.values():
        scores = {
            label: mean(mean(e.runs(label, task).values(metric)) for task in e.axis(1))
            for e in map(found.__getitem__, names)
            for label in e.axis(0)
        }
        rivals = (k for k in scores if k.partition(",")[0] not in ours.values() and "+CP" not in k)
        best = max(rivals, key=scores.__getitem__)
        for row, label in zip(rows, ours.values(), strict=True):
            row.append(f"{scores[label]:.1f}" if label else f"{scores[best]:.1f} ({best})")
    return Table("means", "", ["", *columns], rows)


def texts(sections: list[Section]) -> dict[Path, str]:
    tables = {table.name: markdown(table) for section in sections for table in section.tables}
    tables["means"] = markdown(means())
    pages = {
        page: _SLOT.sub(lambda m: m[1] + tables[m[2]] + m[3], page.read_text(encoding="utf-8"))
        for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    }
    return pages | {ROOT / "benchmark" / "cp_benchmark" / "runs" / presets.FILE.name: preset_text()}


def plots(sections: list[Section]) -> dict[Path, Plot]:
    found = (plot for section in sections for plot in section.plots)
    return {ROOT / "docs" / "plots" / f"{plot.name}.svg": plot for plot in found}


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
