"""The text layouts of the benchmark graphs, as published and as PyGDA's users hold them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from cp_benchmark.data.dataset import WHY_UNLABELLED, Dataset, assemble, numbered_labels
from cp_benchmark.data.readers import cells, delimited
from cp_benchmark.data.readers.matrices import read_mat
from cp_benchmark.data.readers.table import Table, read_table
from cp_benchmark.data.readers.text import read_text
from cp_plugins.errors import InputError
from cp_plugins.findings import Finding

TWITCH_FEATURES = 3170
AIRPORT_DEGREES = 239
"""One-hot degrees from 0 to 238, the largest in the three airport graphs."""
_WORDS = r"(?:(?!(?:.*,)?[+-]?[\d.]+(?:[eE][+-]?\d+)?(?:[,\n]|$)).*\n)*"
"""Lines in which no cell is a number."""


def _with_commas(text: str) -> str:
    """These layouts separate numbers by commas, semicolons or spaces. Comments become blank."""
    text = re.sub(r"(?m)^# .*", "", text.replace('"', "").replace(";", ","))
    if " " in text or "\t" in text:
        text = re.sub(r"[ \t]+", ",", re.sub(r"(?m)^[ \t]+|[ \t]+(?=,|$)|(?<=,)[ \t]+", "", text))
    return text.replace(",\n", "\n").removesuffix(",")


def read_numbers(
    path: Path, width: int | None = None, header: bool = False, whole: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of numbers, and their lines. Without ``width``, all are as wide as the first.

    With ``header``, lines at the top are skipped if no cell in them is a number.
    """
    text = _with_commas(read_text(path))
    above = re.match(_WORDS if header else r"(?:,*\n)*", text)[0]  # type: ignore[index]
    text = text[len(above) :]
    width = width or text.partition("\n")[0].count(",") + 1
    rows, *others = delimited.split(text, ",", width, above.count("\n") + 1)
    if odd := [line for other in others for line in other.lines[other.filled()]]:
        raise InputError(f"{path}, line {min(odd)}: expected {width} numbers. Is it cut off?")
    filled = rows.filled()
    lines = rows.lines[filled]
    if not len(lines):
        raise InputError(f"{path}: it has no rows of numbers")
    numbers = np.empty((width, len(lines)), np.float64 if whole else np.float32)
    for values, column in zip(numbers, rows.columns, strict=True):
        typed = column.filter(pa.array(filled))
        try:
            values[:] = typed.cast(pa.float64())
        except pa.ArrowInvalid:
            row = int(np.isnan(pd.to_numeric(typed.to_pylist(), errors="coerce")).argmax())
            cause = f"expected numbers, not {typed[row].as_py()!r}"
            raise InputError(f"{path}, line {lines[row]}: {cause}") from None
    good = np.isfinite(numbers)
    if whole:
        good &= (numbers == numbers.round()) & (abs(numbers) <= 2**53)
    if not good.all():
        kind = "whole" if whole else "finite"
        raise InputError(f"{path}, line {lines[good.all(0).argmin()]}: expected {kind} numbers")
    return numbers.T.astype(np.int64 if whole else np.float32, copy=False), lines


def _read_edges(path: Path, ids: np.ndarray) -> np.ndarray:
    pairs, lines = read_numbers(path, 2, header=True)
    ends = pd.Index(ids).get_indexer(pairs.ravel()).reshape(-1, 2)
    for row, side in np.argwhere(ends < 0)[:1]:
        raise InputError(f"{path}, line {lines[row]}: unknown node {pairs[row, side]}")
    return ends.T


def read_citation(name: str, edges: Path, docs: Path, labels: Path) -> Dataset:
    x = read_numbers(docs, whole=False)[0]
    dataset = assemble(name, x, len(x), _read_edges(edges, np.arange(len(x))))
    if labels.exists():
        y = read_numbers(labels, 1)[0].ravel()
        if len(y) != len(x):
            raise InputError(f"{labels} has {len(y)} labels, but {docs.name} has {len(x)} rows")
        dataset.labels = numbered_labels(y)
    return dataset


def read_airport(name: str, edges: Path, labels: Path) -> Dataset:
    """Labels as ``node label`` rows, or one per line for nodes 0, 1, …. Features are degrees."""
    paired = "," in _with_commas(read_text(labels)).strip(",\n").rsplit("\n", 1)[-1]
    rows, lines = read_numbers(labels, 1 + paired, header=True)
    ids = rows[:, 0] if paired else np.arange(len(rows))
    for row in np.flatnonzero(pd.Index(ids).duplicated())[:1]:
        raise InputError(f"{labels}, line {lines[row]}: node {ids[row]} is listed twice")
    ends = _read_edges(edges, ids)
    degrees = np.diff(assemble(name, None, len(ids), ends).graph.links.indptr)
    places = (np.arange(len(ids)), np.minimum(degrees, AIRPORT_DEGREES - 1))
    x = sp.csr_array((np.ones(len(ids)), places), (len(ids), AIRPORT_DEGREES))
    dataset = assemble(name, x, len(ids), ends)
    dataset.ids, dataset.labels = ids.astype(str), numbered_labels(rows[:, -1])
    return dataset


def _twitch_features(path: Path) -> sp.csr_array:
    try:
        lists = {int(node): items for node, items in json.loads(read_text(path)).items()}
        rows = np.repeat(list(lists), [len(items) for items in lists.values()])
        columns = np.array([item for items in lists.values() for item in items])
        if columns.dtype.kind != "i":
            raise ValueError("a feature index is not a whole number")
        return sp.csr_array(
            (np.ones(len(rows)), (rows, columns)), (len(lists), TWITCH_FEATURES)
        ).sign()
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: expected JSON that maps nodes 0, 1, … to feature indices below "
            f"{TWITCH_FEATURES} ({error})"
        ) from None


def _twitch_labels(table: Table, nodes: int) -> np.ndarray:
    columns = cells.read_columns(table, ["new_id", "mature"], (), None)
    ids, mature = (pd.to_numeric(np.asarray(c), errors="coerce") for c in columns.values())
    for row in np.flatnonzero(~np.isin(ids, np.arange(nodes)) | ~np.isin(mature, (0, 1)))[:1]:
        raise table.error(row, f"new_id must be from 0 to {nodes - 1}, and mature true or false")
    y = np.full(nodes, -1)
    y[ids.astype(int)] = mature
    for row in np.flatnonzero(y[ids.astype(int)] != mature)[:1]:
        raise table.error(row, f"conflicting duplicate: node {int(ids[row])} has two labels")
    return y


def read_twitch(name: str, edges: Path, features: Path, target: Path) -> Dataset:
    x = _twitch_features(features)
    nodes = x.shape[0]
    dataset = assemble(name, x, nodes, _read_edges(edges, np.arange(nodes)))
    table = read_table(target, {"new_id", "mature"}.issubset, "the columns new_id and mature")
    y = _twitch_labels(table, nodes)
    dataset.labels = numbered_labels(y)
    if (y < 0).any():
        text = f"{(y < 0).sum():,} nodes are not in {target.name}, so are unlabelled"
        dataset.notes.append(Finding(text, WHY_UNLABELLED, "note"))
    return dataset


def pygda_files(root: Path) -> list[Path]:
    """The file that marks each of PyGDA's layouts in ``root`` or ``root/raw``."""
    folder = root / "raw" if (root / "raw").is_dir() else root
    patterns = ("*_edgelist.txt", "musae_*_edges.csv", "*.mat")
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def read_pygda(name: str, root: Path) -> Dataset | None:
    """The one graph in ``root`` or ``root/raw``; None if no layout matches."""
    if not (found := pygda_files(root)):
        return None
    folder = found[0].parent
    if len(found) > 1:
        raise InputError(f"{folder} holds several graphs: {', '.join(p.name for p in found)}")
    if found[0].suffix == ".mat":
        return read_mat(name, found[0])
    stem = found[0].name.rsplit("_", 1)[0]
    if found[0].suffix == ".csv":
        others = (folder / f"{stem}_features.json", folder / f"{stem}_target.csv")
        return read_twitch(name, found[0], *others)
    docs, labels = folder / f"{stem}_docs.txt", folder / f"{stem}_labels.txt"
    if docs.exists():
        return read_citation(name, found[0], docs, labels)
    dataset = read_airport(name, found[0], labels)
    dataset.notes.append(f"there is no {docs.name}, so the features are one-hot degrees")
    return dataset
