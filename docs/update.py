"""Rewrites the docs' tables from benchmark/results. Run: python docs/update.py

A table stands between the comments ``<!-- table: NAME -->`` and ``<!-- end -->``, where NAME is
that of a file that ``cpgda report`` writes.
"""

import re
from pathlib import Path

from cp_benchmark.report import sections_of
from cp_benchmark.report.formats import markdown

ROOT = Path(__file__).parent.parent
_SLOT = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def updated_pages() -> dict[Path, str]:
    sections = sections_of(ROOT / "benchmark" / "results")
    tables = {table.name: markdown(table) for section in sections for table in section.tables}
    return {
        page: _SLOT.sub(lambda m: m[1] + tables[m[2]] + m[3], page.read_text(encoding="utf-8"))
        for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    }


if __name__ == "__main__":
    for page, text in updated_pages().items():
        page.write_text(text, encoding="utf-8")
