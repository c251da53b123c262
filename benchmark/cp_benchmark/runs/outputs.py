"""Writes results: atomically, never over earlier ones unasked, and with users' text as text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from cp_benchmark.runs import folders
from cp_benchmark.runs.details import details_of
from cp_benchmark.runs.runner import Outcome
from cp_plugins import storage
from cp_plugins.errors import InputError
from cp_plugins.graph.large import is_large

RUN_FILES = ("result.json", "model.pt", "predictions.csv", "details.json")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")
_ROWS = 2**17  # written at once


def as_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell):
        return f"'{cell}"
    return cell


def from_text(cell: str) -> str:
    """The reverse of ``as_text``."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def _delimiter(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".txt", ""):
        raise InputError(f"cannot write {path}: its name must end in .csv, .tsv or .parquet")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text with ; or a tab is quoted, or a spreadsheet that splits there could find a formula.
    with (
        storage.atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        plain = csv.writer(file, delimiter=_delimiter(path), lineterminator="\n")
        quoted = csv.writer(
            file, delimiter=_delimiter(path), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
        )

        def write(row: Sequence[object]) -> None:
            risky = any(isinstance(c, str) and (";" in c or "\t" in c or "\r" in c) for c in row)
            (quoted if risky else plain).writerow(map(as_text, row))

        write(header)
        for row in rows:
            write(row)


def check_writable(paths: Iterable[Path], overwrite: bool) -> None:
    """Fail now, not after the work is done."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"cannot write {path}: {parent} is not a writable folder")


def report_files(out: Path) -> list[Path]:
    """The page and tables in this folder that a report wrote, and none of the user's."""

    def holds(path: Path, mark: bytes) -> bool:
        return path.is_file() and mark in path.read_bytes()[:1000]

    if not holds(out / "report.html", b"<title>cpgda report</title>"):
        return []
    found = [out / "report.html"]
    for latex in out.glob("tables/*.tex"):
        forms = [latex.with_suffix(suffix) for suffix in (".tex", ".md", ".csv")]
        if all(map(Path.is_file, forms)) and holds(latex, b"\n\\begin{tabular}{l"):
            found += forms
    found += [path for path in out.glob("plots/*.pdf") if b"(cpgda report)" in path.read_bytes()]
    if holds(out / "seeds.csv", b"experiment,label,task,swept,seed,metric,value,"):
        found.append(out / "seeds.csv")
    return found


@contextmanager
def reserved(folder: Path, names: Iterable[str | Path], overwrite: bool) -> Iterator[None]:
    """The folder, for one run from its start to its end."""
    paths = [folder / name for name in names]
    if folder / "report" in {path.parent for path in paths}:  # a report writes more than its page
        paths += [p for part in ("tables", "plots") for p in (folder / "report" / part).glob("*.*")]
    check_writable(paths, overwrite=True)
    with folders.claimed(folder):
        check_writable(paths, overwrite)
        yield


def renewed(folder: Path, shared: bool = False) -> AbstractContextManager[Path]:
    """Where to write a result that replaces this folder's, and with it any report on that."""
    return folders.replacing(folder, report_files(folder / "report"), shared)


def _guarded(cells: pa.Array) -> pa.Array:
    """``as_text`` for a column. Only cells that start with no letter or digit need a look."""
    if not pa.types.is_string(cells.type):
        return cells
    odd = pc.match_substring_regex(cells, r"^[^\pL\pN]")
    mended = pa.array([as_text(cell) for cell in cells.filter(odd).to_pylist()], cells.type)
    return pc.replace_with_mask(cells, odd, mended)


def _write_with_arrow(path: Path, columns: dict[str, Any], parquet: bool) -> None:
    """In CSV, it quotes all text."""
    count, names = (
        len(columns["label"]),
        [str(name if parquet else as_text(name)) for name in columns],
    )

    def part(start: int) -> pa.Table:
        cells = [pa.array(column[start : start + _ROWS]) for column in columns.values()]
        return pa.table(cells if parquet else list(map(_guarded, cells)), names)

    def make(file: Any, schema: pa.Schema) -> Any:
        if parquet:
            return pyarrow.parquet.ParquetWriter(file, schema)
        options = pyarrow.csv.WriteOptions(delimiter=_delimiter(path))
        return pyarrow.csv.CSVWriter(file, schema, write_options=options)

    with (
        storage.atomic(path) as partial,
        partial.open("wb") as file,
        make(file, part(0).schema) as writer,
    ):
        for start in range(0, count, _ROWS):
            writer.write_table(part(start))


def write_columns(path: Path, columns: dict[str, Any]) -> None:
    """As CSV or, by the suffix, TSV or Parquet."""
    if (parquet := path.suffix.lower() == ".parquet") or is_large(len(columns["label"])):
        _write_with_arrow(path, columns, parquet)
        return
    write_csv(
        path, list(columns), zip(*(column.tolist() for column in columns.values()), strict=True)
    )


def write_run(folder: Path, outcome: Outcome) -> None:
    """Replace the folder's result as a whole."""
    with folders.claimed(folder), renewed(folder) as aside:
        write_files(aside, outcome)


def write_files(folder: Path, outcome: Outcome) -> dict[str, Any]:
    """Returns the details, which a report draws."""
    details = details_of(outcome.prediction)
    outcome.model.save(folder / "model.pt")
    write_columns(folder / "predictions.csv", outcome.prediction.table())
    storage.write_json(folder / "details.json", details, indent=None)
    storage.write_json(folder / "result.json", outcome.result)
    return details
