"""Splits delimited text into cells with Arrow, and knows on which line each row began."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cp_plugins.errors import InputError

_PIECE = 2**22  # characters that are copied at once, so that a large text is never held twice


@dataclass(frozen=True)
class Rows:
    """Rows that have the same number of cells."""

    columns: list[pa.Array]
    lines: np.ndarray

    def filled(self, start: int = 0) -> np.ndarray:
        """Which rows have more than spaces in their cells from ``start`` on."""
        found = np.zeros(len(self.lines), bool)
        for cells in self.columns[start:]:
            if not found.all():
                found |= np.asarray(pc.match_substring_regex(cells, r"[^\s\pZ]"))
        return found

    def starting(self, pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(self.columns[0], f"^(?:{pattern})"))

    def without(self, mask: np.ndarray) -> "Rows":
        return Rows([cells.filter(pa.array(~mask)) for cells in self.columns], self.lines[~mask])


class _Encoded(io.RawIOBase):
    """The text as a stream of UTF-8."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._ready = text, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._ready:
            self._ready = memoryview(self._text[self._at : self._at + _PIECE].encode())
            self._at += _PIECE
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count


def _read(text: str, delimiter: str, width: int) -> tuple[list[pa.Array], list]:
    """The columns of the rows with ``width`` cells, and Arrow's account of the other rows."""
    names, others = [str(k) for k in range(width)], []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    block = min(4 * len(text) + 1, 2**26)  # which the longest row must fit
    columns = pyarrow.csv.read_csv(
        io.BufferedReader(_Encoded(text)),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).columns
    for number in range(width):  # each one's parts are let go of before the next is joined
        columns[number] = columns[number].combine_chunks()
    return columns, others


def split(text: str, delimiter: str, width: int = 1, first_line: int = 1) -> list[Rows]:
    """The rows with ``width`` cells, followed by those of each other width. Nothing is refused."""
    columns, others = _read(text if text.endswith("\n") else text + "\n", delimiter, width)
    usual, by_width = np.ones(len(columns[0]) + len(others), bool), defaultdict(list)
    heights = np.ones(len(usual), np.int64)
    for row in others:
        usual[row.number - 1], heights[row.number - 1] = False, 1 + row.text.count("\n")
        by_width[row.actual_columns].append(row)
    if len(usual) < text.count("\n") + (not text.endswith("\n")):
        heights[usual] += sum(np.asarray(pc.count_substring(cells, "\n")) for cells in columns)
    lines = first_line + heights.cumsum() - heights
    return [Rows(columns, lines[usual])] + [
        Rows(
            _read("".join(f"{row.text}\n" for row in rows), delimiter, count)[0],
            lines[[row.number - 1 for row in rows]],
        )
        for count, rows in by_width.items()
    ]


def listed(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row's line and cells, for a short text."""
    return sorted(
        (int(line), cells)
        for rows in split(text, delimiter)
        for line, *cells in zip(rows.lines, *(c.to_pylist() for c in rows.columns), strict=True)
    )


def _quotes_are_regular(text: str, delimiter: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled."""
    if '"' not in text:
        return True
    borders, start, inside = [ord(c) for c in f'{delimiter}\n"'], 0, 0
    while start < len(text):
        stop = text.find("\n", start + _PIECE) + 1 or len(text)
        data = np.frombuffer(f"\n{text[start:stop]}\n".encode(), np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        opening, closing = quotes[inside::2], quotes[1 - inside :: 2]
        if not np.isin(np.concatenate([data[opening - 1], data[closing + 1]]), borders).all():
            return False
        start, inside = stop, (inside + len(quotes)) % 2
    return not inside


def mend_quotes(text: str, delimiter: str, first_line: int | None = None) -> str:
    """Drop spaces before a quoted cell. With ``first_line``, refuse a quote that ends no cell.

    Arrow would take the first for text, and let the second swallow the rows below it.
    """
    border = re.escape(delimiter) + "\n"

    def mend(found: re.Match[str]) -> str:
        if found[2] is None and first_line is not None:
            line = first_line + text.count("\n", 0, found.start())
            raise InputError(f"line {line}: a quote is stray or never closed. Is the file cut off?")
        return found[1]

    if '\\"' in text and not _quotes_are_regular(text, delimiter):  # as Spark escapes them
        doubled = re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", text)
        text = doubled if _quotes_are_regular(doubled, delimiter) else text
    quoted = rf'(?<![^{border}]) *("(?:[^"]|"")*+("(?![^{border}]))?)'
    return text if _quotes_are_regular(text, delimiter) else re.sub(quoted, mend, text)


def _without_comments(groups: list[Rows], comments: list[int]) -> list[Rows]:
    """An id may start with ``#``. So a row of the right width also needs a space after it."""
    kept = []
    for rows in groups:
        found = rows.starting(r"#+(\s|$)" if rows is groups[0] else "[#%]")
        comments += rows.lines[found].tolist()
        kept.append(rows.without(found) if found.any() else rows)
    return kept


def _padded(rows: Rows, width: int) -> Rows:
    blank = pa.repeat(pa.scalar("", pa.large_string()), len(rows.lines))
    return Rows([*rows.columns, *[blank] * (width - len(rows.columns))], rows.lines)


def rectangle(
    text: str,
    delimiter: str,
    width: int,
    first_line: int,
    comments: list[int] | None = None,
    short: list[int] | None = None,
) -> Rows:
    """All rows in their order. One of another width must be blank, or end in blank cells.

    With a list for ``comments``, those rows are left out, and their lines are added to it. With
    one for ``short``, so are those of rows that leave out their last cells, if several do so.
    """
    groups = split(mend_quotes(text, delimiter, first_line), delimiter, width, first_line)
    usual, *others = groups if comments is None else _without_comments(groups, comments)
    faults: list[tuple[int, int]] = []
    wider: list[Rows] = []
    for rows in others:
        if short is not None and 1 < len(rows.columns) < width and rows.filled().sum() > 1:
            short += rows.lines.tolist()
            wider.append(_padded(rows, width))
            continue
        count = len(rows.columns)
        faults += [(line, count) for line in rows.lines[rows.filled(width if count > width else 0)]]
        wider += [rows] if count > width else []
    if faults:
        line, count = min(faults)
        hint = "Is the file cut off?" if count < width else f"Quote cells with {delimiter!r}"
        raise InputError(f"line {line}: {count} cells, but the header has {width}. {hint}")
    if not wider:
        return usual
    lines = np.concatenate([rows.lines for rows in (usual, *wider)])
    order = np.argsort(lines)
    parts = ([rows.columns[k] for rows in (usual, *wider)] for k in range(width))
    return Rows([pa.concat_arrays(part).take(order) for part in parts], lines[order])
