"""Categories: by value if the values carry over between the graphs, else by their structure."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_benchmark.data.columns.base import Cells, Field, Kind
from cp_benchmark.data.columns.numbers import apart, filled, fit_scale, scaled

MAX_LEVELS = 1000
_FEWEST = 20  # filled cells that can show that values do not carry over


def _repeated(cells: Cells) -> list[str]:
    """The commonest values. One that occurs once teaches nothing."""
    commonest = np.argsort(-cells.counts, kind="stable")[:MAX_LEVELS]
    return list(cells.categories.categories[np.sort(commonest[cells.counts[commonest] > 1])])


def _one_hot(levels: list[str], cells: Cells) -> sp.csr_array:
    column = cells.categories
    codes = np.append(pd.Index(levels).get_indexer(column.categories), -1)[column.codes]
    rows = np.flatnonzero(codes >= 0)
    ones = np.ones(len(rows), np.float32)
    return sp.csr_array((ones, (rows, codes[rows])), (len(codes), len(levels)))


class Categories(Kind):
    name = "category"

    def fit(self, source: Cells, target: Cells) -> Field | None:
        levels = _repeated(source)
        return {"levels": levels} if levels else None

    def encode(self, field: Field, cells: Cells) -> sp.csr_array:
        encoded = _one_hot(field["levels"], cells)
        if unseen := int((~cells.blank).sum()) - encoded.nnz:
            cells.note(
                f"{unseen:,} values of {cells.name!r} are rare or absent in the source, and count "
                "as empty"
            )
        return encoded

    def names(self, field: Field) -> list[str]:
        return [f"{field['name']} = {level}" for level in field["levels"]]


def _structure(cells: Cells) -> np.ndarray:
    """Whether the cell is filled, its group's size, and the share of neighbours in that group."""
    codes = pd.factorize(cells.column)[0]
    sizes = np.bincount(codes + 1).astype(float)
    links = cells.dataset.graph.links.tocoo()
    both = (codes[links.row] >= 0) & (codes[links.col] >= 0)
    same = both & (codes[links.row] == codes[links.col])
    alike, known = (np.bincount(links.row, mask, len(codes)) for mask in (same, both))
    size = np.log(sizes[codes + 1])
    size -= size[codes >= 0].mean() if (codes >= 0).any() else 0
    return np.column_stack([codes >= 0, size * (codes >= 0), alike / np.maximum(known, 1)])


class Groups(Kind):
    """Codes such as a branch's or a dormitory's, most of which the other graph does not have."""

    name = "group"
    _PARTS = ("is filled", "group size", "shared with neighbours")

    def _foreign(self, source: Cells, target: Cells) -> bool:
        if min((~source.blank).sum(), (~target.blank).sum()) < _FEWEST:
            return False
        if source.numeric:
            values = np.concatenate([filled(source.column), filled(target.column)])
            codes = (values % 1 == 0).all() and 4 * len(np.unique(values)) < len(values)
            return bool(codes) and apart(source.column, target.column)
        repeats = source.counts[source.counts > 1].sum() / source.counts.sum()
        return repeats > 0.25 and target.share(target.texts.isin(source.texts)) < repeats / 2

    def fit(self, source: Cells, target: Cells) -> Field | None:
        if not self._foreign(source, target):
            return None
        target.note(
            f"most values of {source.name!r} are not in the source, so it is used for its groups: "
            "their sizes, and whether neighbours share one"
        )
        parts = list(map(fit_scale, _structure(source).T, _structure(target).T))
        shared = [] if source.numeric else _repeated(source)
        return {"parts": parts, "shared": [v for v in shared if v in target.categories.categories]}

    def encode(self, field: Field, cells: Cells) -> np.ndarray | sp.csr_array:
        numbers = np.hstack(list(map(scaled, _structure(cells).T, field["parts"])))
        if not field["shared"]:
            return numbers
        return sp.hstack([sp.csr_array(numbers), _one_hot(field["shared"], cells)], format="csr")

    def names(self, field: Field) -> list[str]:
        parts = [*self._PARTS, *(f"= {level}" for level in field["shared"])]
        return [f"{field['name']} {part}" for part in parts]
