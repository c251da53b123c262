"""``cpgda report``."""

from argparse import Namespace
from typing import Any

from cp_benchmark.report import sections_of, write_sections


def main(args: Namespace) -> dict[str, Any]:
    page = write_sections(
        sections_of(args.folder), args.out or args.folder / "report", args.overwrite
    )
    print(f"Wrote {page}, and its tables as Markdown, LaTeX and CSV in {page.parent / 'tables'}")
    return {"report": str(page)}
