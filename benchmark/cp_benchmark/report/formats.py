"""Tables as Markdown, LaTeX and CSV, and plots as PDF. Users' text stays text in each."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib

from cp_benchmark.report.blocks import Plot, Table
from cp_benchmark.runs.outputs import write_csv
from cp_plugins import storage
from cp_plugins.errors import printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "→": r"$\to$",
    "−": "$-$",
    "–": "--",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}
_FORMULA = re.compile(r"(\$[^$]+\$)")


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"


_LATEX |= {letter: _greek(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _lines(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header and the rows. With ``maths``, formulas are left as they are."""

    def text(cell: str) -> str:
        parts = _FORMULA.split(_one_line(cell)) if table.maths else [_one_line(cell)]
        return "".join(part if k % 2 else escape(part) for k, part in enumerate(parts))

    return [
        [bold % text(cell) if (r, c) in table.bold else text(cell) for c, cell in enumerate(row)]
        for r, row in enumerate([table.header, *table.rows], -1)
    ]


def markdown(table: Table) -> str:
    header, *rows = _lines(table, partial(re.sub, r"[\\|*_`<>\[\]&]", r"\\\g<0>"), "**%s**")
    lines = (f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
    return "".join(lines) + (f"\n{table.note}\n" if table.note else "")


def latex(table: Table) -> str:
    cells = _lines(table, lambda text: text.translate(str.maketrans(_LATEX)), r"\textbf{%s}")
    header, *rows = (" & ".join(row) + " \\\\\n" for row in cells)
    columns = "l" + "r" * (len(table.header) - 1)
    return (
        f"% {_one_line(table.title)}. Needs \\usepackage{{booktabs}}.\n"
        f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}\\midrule\n{''.join(rows)}"
        "\\bottomrule\n\\end{tabular}\n"
    ) + (
        f"% For the caption: {table.note.translate(str.maketrans(_LATEX))}\n" if table.note else ""
    )


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)


def write_all(table: Table, folder: Path) -> None:
    stem = _stem(table.name)
    storage.write_text(folder / f"{stem}.md", markdown(table))
    storage.write_text(folder / f"{stem}.tex", latex(table))
    write_csv(folder / f"{stem}.csv", table.header, table.rows)


def write_pdf(plot: Plot, folder: Path) -> None:
    """With TrueType fonts, since publishers refuse Matplotlib's default kind."""
    with (
        storage.atomic(folder / f"{_stem(plot.name)}.pdf") as path,
        matplotlib.rc_context({"pdf.fonttype": 42}),
    ):
        plot.figure.savefig(path, format="pdf", metadata={"Creator": "cpgda report"})
