"""Tables as Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from pathlib import Path

from cp_benchmark.report.blocks import Table
from cp_benchmark.runs.outputs import write_csv
from cp_plugins import storage
from cp_plugins.errors import printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "→": r"$\to$",
    "−": "$-$",
    "–": "--",
    "α": r"$\alpha$",
}


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"[\\|*_`<>\[\]&]", r"\\\g<0>", _one_line(c)) for c in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [table.header, ["---"] * len(table.header), *table.rows]))


def latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return (
            " & ".join(_one_line(cell).translate(str.maketrans(_LATEX)) for cell in cells)
            + " \\\\\n"
        )

    columns = "l" + "r" * (len(table.header) - 1)
    return (
        f"% {_one_line(table.title)}\n\\begin{{tabular}}{{{columns}}}\n\\hline\n"
        f"{line(table.header)}\\hline\n{''.join(map(line, table.rows))}\\hline\n\\end{{tabular}}\n"
    )


def write_all(table: Table, folder: Path) -> None:
    stem = re.sub(r"[^\w-]", "_", table.name)
    storage.write_text(folder / f"{stem}.md", markdown(table))
    storage.write_text(folder / f"{stem}.tex", latex(table))
    write_csv(folder / f"{stem}.csv", table.header, table.rows)
