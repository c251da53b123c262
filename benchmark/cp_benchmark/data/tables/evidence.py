"""One score for each link that a column could be, from its name and its values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cp_benchmark.data.tables import keys, names
from cp_benchmark.data.tables.database import Sheet

CONVINCING = 5.0
"""The score that a link needs. The constants below are what each piece of evidence adds."""
_NAME = 4.0  # times the likeness of the names
_REFERENCE = 1.5  # the name is that of an id
_CONTAINED = ((0.99, 2.0), (0.9, 1.0), (0.3, -0.5))  # by the share of the values that are keys
_DISTINCTIVE = 3.0  # the values could hardly be keys by chance
_COVERAGE = 1.5  # times the share of the keys that are used
_SAME_RANGE = 1.0
_OTHER_COLUMN = -2.5  # the parent's column is not its likeliest key
_OTHER_TABLE = -3.0  # either column is named for a third table
_SECOND_LINK = -1.5  # by small numbers alone, beside a better link to that parent
_MANY = 30  # keys, from which coverage and range count in full
_TELLING = 3  # distinct values; fewer may be keys by chance
_FAR_FROM_ZERO = 100


@dataclass(frozen=True)
class Option:
    column: str
    parent: str
    key: str
    score: float
    named: float
    """From -0.5 to 1, how well the names agree."""
    contained: float
    is_distinctive: bool

    @property
    def end(self) -> str:
        return f"{self.parent}.{self.key}"


def _are_distinctive(child: Sheet, column: str, parent: Sheet, key: str) -> bool:
    """Small whole numbers fit in any longer table."""
    own = child.keys[column].categories
    if len(own) < min(_TELLING, max(parent.size, 2)):
        return False
    if not (child.is_number(column) and parent.is_number(key)):
        return bool(own[:_MANY].str.len().max() > 1 and not own[:_MANY].str.isdigit().all())
    values, there = child.columns[column].astype(float), parent.columns[key].astype(float)
    low, high = np.clip([np.nanmin(values), np.nanmax(values)], np.nanmin(there), np.nanmax(there))
    if np.nanmin(there) >= max(_FAR_FROM_ZERO, np.nanmax(there) - np.nanmin(there)):
        return True
    density = ((there >= low) & (there <= high)).sum() / (high - low + 1)
    return bool(density < 1 / 2 and len(own) > _TELLING)


def _fit(child: Sheet, column: str, parent: Sheet, key: str, found: int) -> float:
    """What it adds that the values fill the parent's keys, as only a link's do."""
    count = len(parent.keys[key].categories)
    score = _COVERAGE * found / count
    if child.is_number(column) and parent.is_number(key):
        highest, there = np.nanmax(child.columns[column]), parent.columns[key]
        if np.mean(there <= highest) >= 0.9 and highest <= np.nanmax(there):
            score += _SAME_RANGE
    return float(score * min(np.log(count) / np.log(_MANY), 1))


class Evidence:
    def __init__(self, sheets: Mapping[str, Sheet], known_keys: Mapping[str, list[str]]) -> None:
        """``known_keys`` has those that a schema states or the database declares."""
        self.sheets = sheets
        self.rows = names.row_names(sheets)
        self._own_ids = {
            name: [column for column in sheet.keys if self._is_named_as_key(sheet, column)]
            for name, sheet in sheets.items()
        }
        self.unique = {}
        """For each table, the columns that may be its key, the likeliest first."""
        for name, sheet in sheets.items():
            known = known_keys.get(name, [])
            found = keys.unique_columns(sheet, self.rows[name], self._own_ids[name])
            self.unique[name] = list(dict.fromkeys(known + found if len(known) == 1 else found))

    def is_own_id(self, sheet: Sheet, column: str) -> bool:
        return column in self._own_ids[sheet.name]

    def _is_named_as_key(self, sheet: Sheet, column: str) -> bool:
        plain = sheet.plain_names[column]
        if not names.is_id(plain) and not plain.startswith("id"):
            return False
        likeness = names.likeness(plain, self.rows[sheet.name])
        if names.is_generic(plain) or likeness == 1:
            return True
        is_first = column == next(iter(sheet.keys))
        is_short = likeness == 0.6 and is_first and not self._is_for_another(plain, sheet)
        return is_short and keys.is_key(sheet, [column])

    def _ends(self, parent: Sheet) -> list[str]:
        """A table with several versions of each row repeats its own id."""
        return list(dict.fromkeys(self.unique[parent.name] + self._own_ids[parent.name]))

    def _named(self, child: Sheet, column: str, parent: Sheet, key: str, is_first: bool) -> float:
        own, other = child.plain_names[column], parent.plain_names[key]
        for_table = names.likeness(own, self.rows[parent.name])
        if parent is child:
            if names.is_own_kind(own):
                return 0.8
            return for_table if names.is_id(own) and for_table == 0.8 else min(for_table, 0)
        if child.is_number(column) and not names.is_reference(own):
            for_table *= 0.6  # it may be a measurement, as a film's rating is
        for_key = 0.0
        if not names.is_generic(other) and (is_first or names.is_id(other) or other == own):
            same = names.bare(own) == names.bare(other)
            for_key = 0.9 if same else 0.7 * names.bare(own).endswith(names.bare(other))
            for_key *= 0.6 if child.is_number(column) and not names.is_id(other) else 1
        if for_key:
            return max(for_key, for_table) + 0.1 * (for_table > 0)
        return for_table

    def _is_backwards(self, child: Sheet, column: str, parent: Sheet, key: str) -> bool:
        """Of two tables with one key, the parent is the one that it is named for, or the larger."""
        own, other = child.plain_names[column], parent.plain_names[key]
        is_shared = names.bare(own) == names.bare(other)
        if self.is_own_id(child, column) and not (is_shared and parent is not child):
            return True
        if not self.is_own_id(child, column) and column not in self.unique[child.name]:
            return False
        here, there = (
            (self.is_own_id(sheet, name), sheet.size, sheet.name)
            for sheet, name in ((child, column), (parent, key))
        )
        return is_shared and here > there

    def _is_for_another(self, column: str, *tables: Sheet) -> bool:
        others = self.rows.keys() - {table.name for table in tables}
        return any(names.likeness(column, self.rows[name]) == 1 for name in others)

    def _option(self, child: Sheet, column: str, parent: Sheet, key: str) -> Option | None:
        if (parent is child and key == column) or self._is_backwards(child, column, parent, key):
            return None
        own, other = child.plain_names[column], parent.plain_names[key]
        is_first = self.unique[parent.name][:1] == [key] or self.is_own_id(parent, key)
        named = self._named(child, column, parent, key, is_first)
        score = _NAME * named
        if names.is_reference(own) and not names.is_generic(own):
            score += _REFERENCE
        if not is_first:
            score += _OTHER_COLUMN
        if named < 1 and (self._is_for_another(own, parent) or self._is_for_another(other, parent)):
            score += _OTHER_TABLE
        is_unsuited = column in child.dates or key not in self.unique[parent.name]
        if score < 0 or (named < 0.8 and is_unsuited) or (named <= 0 and names.is_attribute(own)):
            return None

        cells = child.keys[column]
        found = keys.positions(cells, parent.keys[key]) >= 0
        rows = found[cells.codes[cells.codes >= 0]].mean()
        slack = 0.05 if child.is_number(column) else 0.3  # of the distinct values may be strays
        contained = float(max(rows, found.mean()) if named > 0 else min(rows, found.mean() + slack))
        worth = next((worth for least, worth in _CONTAINED if contained >= least), -np.inf)
        is_distinctive = worth > 0 and _are_distinctive(child, column, parent, key)
        if is_distinctive:
            worth = _CONTAINED[0][1] + _DISTINCTIVE
        elif named <= 0 and (parent is child or column in self.unique[child.name]):
            return None
        score += worth + _fit(child, column, parent, key, int(found.sum()))
        return Option(column, parent.name, key, score, named, contained, is_distinctive)

    def _of_column(self, child: Sheet, column: str) -> Iterator[Option]:
        for parent in self.sheets.values():
            for key in self._ends(parent) if len(child.keys[column].categories) else ():
                if len(parent.keys[key].categories) and (
                    option := self._option(child, column, parent, key)
                ):
                    yield option

    def options(self, child: Sheet) -> dict[str, list[Option]]:
        """For each of its columns, the best first."""
        found = {column: list(self._of_column(child, column)) for column in child.keys}
        taken = {
            own.parent
            for each in found.values()
            for own in each
            if own.named > 0 and own.score >= CONVINCING
        }

        def beside_the_others(own: Option) -> Option:
            is_second = own.parent in taken and own.named <= 0 and not own.is_distinctive
            return replace(own, score=own.score + _SECOND_LINK * is_second)

        return {
            column: sorted(map(beside_the_others, each), key=lambda own: -own.score)
            for column, each in found.items()
        }
