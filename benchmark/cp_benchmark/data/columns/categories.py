"""Categories: by value if the values carry over between the graphs, else by their structure."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import nnls

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.numbers import apart, filled, fit_scale, scaled
from cp_benchmark.data.readers.cells import folded
from cp_plugins.privacy import concealed, is_concealed, shown

MAX_LEVELS = 1000
_MANY = 8  # values of about equal frequency
_RESHUFFLED = 0.25  # the share of cells that would have to change value, beyond chance
_GROWN = 3  # a group this many times its size in the target is hardly the same one
_FEWEST = 20  # filled cells that can show that values do not carry over


def _stored(value: str) -> str:
    """A rare level: the hash of its value, and then that of its spelling."""
    return concealed(value) + concealed(folded(value))


def _spelling(level: str) -> str:
    return level[len(level) // 2 :] if is_concealed(level) else concealed(folded(level))


def _repeated(cells: Cells, among: Any = None) -> list[str]:
    """The commonest values, as levels. One that occurs once teaches nothing."""
    commonest = np.argsort(-cells.counts, kind="stable")[:MAX_LEVELS]
    values = cells.categories.categories[np.sort(commonest[cells.counts[commonest] > 1])]
    frequent = cells.frequent
    return [v if v in frequent else _stored(v) for v in values if among is None or v in among]


def _one_hot(levels: list[str], cells: Cells) -> sp.csr_array:
    """A value that is no level counts as the one level that it is a spelling of."""
    column = cells.categories
    places = pd.Index(levels).get_indexer(column.categories)
    exact = {level: place for place, level in enumerate(levels)}
    spellings = pd.Series(range(len(levels)), list(map(_spelling, levels)))
    alike = spellings[~spellings.index.duplicated(keep=False)].to_dict()
    others = map(_stored, column.categories[places < 0])
    places[places < 0] = [exact.get(other, alike.get(_spelling(other), -1)) for other in others]
    codes = np.append(places, -1)[column.codes]
    rows = np.flatnonzero(codes >= 0)
    ones = np.ones(len(rows), np.float32)
    return sp.csr_array((ones, (rows, codes[rows])), (len(codes), len(levels)))


def _revealed(levels: list[str], cells: Cells) -> list[str]:
    if not any(map(is_concealed, levels)):
        return levels
    plain = {_stored(value): value for value in cells.categories.categories}
    return [plain.get(level, level) for level in levels]


class Categories(Column):
    name = "category"
    categorical = True

    def recognises(self, source: Cells, target: Cells) -> bool:
        return not source.numeric

    def fit(self, source: Cells, target: Cells) -> Field | None:
        levels = _repeated(source)
        return {"levels": levels} if levels else None

    def transform(self, field: Field, cells: Cells) -> sp.csr_array:
        encoded = _one_hot(field["levels"], cells)
        if unseen := int((~cells.blank).sum()) - encoded.nnz:
            cells.note(
                f"{unseen:,} values of {cells.name!r} are rare or absent in the source, and count "
                "as empty"
            )
        return encoded

    def names(self, field: Field) -> list[str]:
        return [f"{field['name']} = {shown(level)}" for level in field["levels"]]

    def revealed(self, field: Field, cells: Cells) -> Field:
        return field | {"levels": _revealed(field["levels"], cells)}

    def summarise(self, field: Field, cells: Cells) -> dict[str, Any]:
        return {"values": cells.common_shares}


def _groups(cells: Cells) -> tuple[np.ndarray, list[str]]:
    """Each row's group or -1, and the groups' concealed names."""
    codes, values = pd.factorize(cells.column)
    return codes, [concealed(str(float(v) if cells.numeric else v)) for v in values]


def _group_sizes(cells: Cells) -> dict[str, Any]:
    """Those above 1, and the rows' mean log size."""
    codes, names = _groups(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    centre = np.log(counts[codes[codes >= 0]].astype(float)).mean() if names else 0.0
    sizes = {name: int(count) for name, count in zip(names, counts, strict=True) if count > 1}
    return {"sizes": sizes, "centre": float(centre)}


def _structure(cells: Cells, sizes: dict[str, int], centre: float) -> np.ndarray:
    """Whether the cell is filled, its group's size, and the share of neighbours in that group."""
    codes, names = _groups(cells)
    links = cells.dataset.graph.links.tocoo()
    both = (codes[links.row] >= 0) & (codes[links.col] >= 0)
    same = both & (codes[links.row] == codes[links.col])
    alike, known = (np.bincount(links.row, mask, len(codes)) for mask in (same, both))
    size = np.append(np.log([sizes.get(name, 1) for name in names]) - centre, 0)[codes]
    return np.column_stack([codes >= 0, size, alike / np.maximum(known, 1)])


def _like_codes(source: Cells, target: Cells) -> bool:
    values = np.concatenate([filled(source.column), filled(target.column)])
    return bool((values == values.round()).all() and 2 < len(np.unique(values)) < len(values) / 4)


def _unseen(source: Cells, target: Cells) -> bool:
    """Whether the target has far fewer of the source's values than more source nodes would."""
    if source.numeric:
        return apart(source.column, target.column)
    repeats = source.counts[source.counts > 1].sum() / source.counts.sum()
    return repeats > 0.25 and target.share(target.texts.isin(source.texts)) < repeats / 2


def _reshuffled(source: Cells, target: Cells) -> bool:
    """Whether many values have unrelated frequencies, which no change of class balance explains.

    A quantity whose mean has moved does not count: its frequencies change smoothly.
    """
    values = [np.asarray(cells.column)[~cells.blank] for cells in (source, target)]
    codes, levels = pd.factorize(np.concatenate(values), sort=True)
    sides = np.split(codes, [len(values[0])])
    p, q = (np.bincount(side, minlength=len(levels)) / len(side) for side in sides)
    noise = 0.4 * np.sqrt((p + q) / 2 * sum(1 / len(side) for side in sides)).sum()
    least = noise + (1.5 * np.abs((p - q).cumsum()).max() if source.numeric else 0)
    least = max(least, noise + _RESHUFFLED)
    if 1 / (p @ p) < _MANY or np.abs(p - q).sum() / 2 < least or np.corrcoef(p, q)[0, 1] > 0.3:
        return False
    labels = source.dataset.labels
    classes = np.zeros(len(sides[0])) if labels is None else labels.codes[~source.blank] + 1
    by_class = sp.coo_array(
        (np.ones(len(classes)), (sides[0], classes)), (len(p), int(classes.max()) + 1)
    )
    counts = by_class.toarray() / len(classes)
    return bool(np.abs(counts @ nnls(counts, q)[0] - q).sum() / 2 > noise + _RESHUFFLED)


class Groups(Column):
    """Codes such as a branch's or a dormitory's, whose values mean nothing in the other graph."""

    name = "group"
    categorical = True
    _PARTS = ("is filled", "group size", "shared with neighbours")

    def recognises(self, source: Cells, target: Cells) -> bool:
        if min((~source.blank).sum(), (~target.blank).sum()) < _FEWEST:
            return False
        return not source.numeric or _like_codes(source, target)

    def fit(self, source: Cells, target: Cells) -> Field | None:
        if not self.recognises(source, target):
            return None
        if _unseen(source, target):
            cause = f"most values of {source.name!r} are not in the source"
            shared = [] if source.numeric else _repeated(source, target.categories.categories)
        elif _reshuffled(source, target):
            cause, shared = f"the codes in {source.name!r} seem to mean other things here", []
        else:
            return None
        target.note(
            f"{cause}, so it is used for its groups: their sizes, and whether neighbours share one"
        )
        both = (_structure(cells, **_group_sizes(cells)).T for cells in (source, target))
        return {"parts": list(map(fit_scale, *both)), "shared": shared}

    def measure(self, field: Field, cells: Cells) -> dict[str, Any]:
        return _group_sizes(cells)

    def unlike_target(self, field: Field, cells: Cells) -> str | None:
        codes, names = _groups(cells)
        now = np.bincount(codes[codes >= 0], minlength=len(names))
        then = np.array([field["frozen"]["sizes"].get(name, 1) for name in names])
        if now[now > _GROWN * then].sum() <= _RESHUFFLED * now.sum():
            return None
        return "has other groups than the target, whose sizes are used for them"

    def transform(self, field: Field, cells: Cells) -> np.ndarray | sp.csr_array:
        structure = _structure(cells, **self.measured(field, cells))
        numbers = np.hstack(list(map(scaled, structure.T, field["parts"])))
        if not field["shared"]:
            return numbers
        return sp.hstack([sp.csr_array(numbers), _one_hot(field["shared"], cells)], format="csr")

    def names(self, field: Field) -> list[str]:
        parts = [*self._PARTS, *(f"= {shown(level)}" for level in field["shared"])]
        return [f"{field['name']} {part}" for part in parts]

    def revealed(self, field: Field, cells: Cells) -> Field:
        return field | {"shared": _revealed(field["shared"], cells)}
