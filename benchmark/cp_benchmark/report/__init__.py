"""Turns a suite's or a run's folder into one HTML page, and tables in three formats."""

from importlib.resources import files
from pathlib import Path

import jinja2

from cp_benchmark.report import formats
from cp_benchmark.report.blocks import Section
from cp_benchmark.report.single import stored_sections
from cp_benchmark.report.suite import suite_sections
from cp_benchmark.runs import folders, outputs
from cp_benchmark.suites.store import Store
from cp_plugins import storage
from cp_plugins.errors import InputError


def sections_of(folder: Path) -> list[Section]:
    folders.finish(folder)
    with storage.whole(f"{folder / 'result.json'} or {folder / 'details.json'}"):
        found = stored_sections(folder) if (folder / "result.json").is_file() else []
    if not (store := Store(folder)).is_empty:
        found += suite_sections(store)
    if not found:
        raise InputError(f"{folder} holds no results: expected the --out of run, tune or bench")
    return found


def render(sections: list[Section]) -> str:
    source = (files(__name__) / "page.html.jinja").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True).from_string(source).render(sections=sections)


def write_sections(sections: list[Section], out: Path, overwrite: bool = False) -> Path:
    """Write ``report.html`` and its tables and plots under ``out``, and return the page's path.

    An earlier report is replaced as a whole, and any other file only with ``overwrite``.
    """
    page = render(sections)
    outputs.check_writable([out / "report.html"], overwrite=True)
    with folders.claimed(out), folders.replacing(out, old := outputs.report_files(out)) as aside:
        for table in (table for section in sections for table in section.tables):
            formats.write_all(table, aside / "tables")
        for plot in (plot for section in sections for plot in section.plots if plot.name):
            formats.write_pdf(plot, aside / "plots")
        if rows := [row for section in sections for row in section.seeds]:
            outputs.write_csv(aside / "seeds.csv", list(rows[0]), (list(r.values()) for r in rows))
        storage.write_text(aside / "report.html", page)
        new = {out / path.relative_to(aside) for path in aside.rglob("*.*")}
        outputs.check_writable(sorted(new - set(old)), overwrite)
    return out / "report.html"
