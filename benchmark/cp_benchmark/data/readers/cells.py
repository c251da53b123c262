"""Decides what a table's cells mean: keys, numbers or categories."""

import re
from collections.abc import Collection, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import Values
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table
from cp_benchmark.data.readers.workbooks import is_sheet
from cp_plugins.errors import InputError
from cp_plugins.graph.large import is_large

MISSING = ["na", "n/a", "#n/a", "nan", "<na>", "null", "none", "\\n"]
"""In a numeric column, these words are empty cells."""
_TRUE, _FALSE = ["true", "yes"], ["false", "no"]
_LETTERS = ((["y", "yes"], ["n", "no"]), (["t", "true"], ["f", "false"]))
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}"
_COMMA = rf"[+-]?\d*,\d+{_EXPONENT}"
_GROUPED_BY_COMMA = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"
_GROUPED_BY_POINT = r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
# Meant as a number, though perhaps not one that can be read: 12%, $5, 1 200, (3).
NUMBER_LIKE = (
    rf"(=?\"|['(+−-])?\p{{Sc}}?\s?[+−-]?[.,]?\d[\d.,'’\p{{Zs}}]*{_EXPONENT}\s?[%)\"\p{{Sc}}-]?"
)
ZONE = r"[A-Z]{1,3}[TK]|UTC|[A-Z][a-z]+/[A-Za-z_/-]+"
_TIME = r"(?:[T ,]+\d\d?:\d\d[\d:.]* ?(?:[APap][Mm])? ?(?:Z|[+-]\d\d:?\d{0,2})?"
_TIME += rf"(?: ?\[?(?:{ZONE})\]?)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"[12]\d{3}"
DATE = (
    rf"(?:{_YEAR}[年년] ?\d\d?[月월] ?\d\d?[日일]"
    rf"|{_YEAR}[./-]\d\d?[./-]\d\d?|{_YEAR}-(?:0\d|1[0-2])|\d\d?[./-] ?\d\d?[./-] ?{_YEAR}"
    rf"|\d\d\.\d\d\.\d\d|\d\d?/\d\d?/\d\d|(?:[A-Z][a-z]+,? )?"
    rf"(?:{_DAY}[ .-]+{_MONTH}[ ,-]+(?:{_YEAR}|\d\d)|{_MONTH} (?:{_DAY},? )?{_YEAR})){_TIME}"
)
SERIAL = r"[1-7]\d{4}(?:\.\d+)?"
"""Excel's days since 1899-12-30, from 1927 on."""
DATE_NAME = re.compile(r"(.*[_-])?(date|datum|dob|born|joined|created|at|on)|date[_-].*")
_DURATION = r"-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?"
_CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
_SERIES = rf"{_PLAIN}([\s,;|]+{_PLAIN})+"
NUMBER_LIST = rf"[\[({{]*\s*{_SERIES}\s*[\])}}]*"
_SAMPLE = 2000
_GAP = r"[\p{Zs}'’]"
_SPACED = rf"[+−-]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d+)?"


class DecimalError(InputError):
    """The cells do not show which mark is the decimal one."""


class MixedError(InputError):
    """A column of numbers has a cell that is none."""

    def __init__(self, column: str, cause: str) -> None:
        super().__init__(
            f"{cause}. Correct it, or pass --categorical {column} or --ignore {column}"
        )
        self.column = column
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.column, self.cause)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def among(cells: pa.Array, words: Sequence[str]) -> np.ndarray:
    found = pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type))
    return found.to_numpy(zero_copy_only=False)


def given(cells: pa.Array) -> np.ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def natural(text: str) -> tuple:
    """A sort key that puts f2 before f10."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], text


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        try:
            cells = cells.cast(pa.int64())
        except pa.ArrowInvalid:
            return cells.cast(pa.large_string())
    return cells.cast(pa.large_string())


def first(cells: pa.Array) -> str:
    return as_text(cells[:1])[0].as_py()


def whole(cells: pa.Array) -> pa.Array:
    """``1.0`` as ``1``."""
    return pc.replace_substring_regex(cells, r"^(-?\d+)[.,]0{1,2}$", r"\1")


def keys(cells: pa.Array) -> pa.Array:
    """Ids or labels as typed, except that a column of whole numbers loses any ``.0``."""
    if pa.types.is_integer(cells.type):
        return as_text(cells)
    cells = as_text(cells)
    if not pc.any(pc.or_(*(pc.match_substring(cells, mark) for mark in ".,"))).as_py():
        return cells
    fractions = matches(cells, r"-?\d+[.,]\d+")
    if not fractions.any() or (fractions & ~matches(cells, r"-?\d+[.,]0{1,2}")).any():
        return cells
    return whole(cells)


def has(cells: pa.Array, key: str) -> bool:
    if pa.types.is_signed_integer(cells.type) and re.fullmatch(r"0|[1-9][0-9]{0,17}", key):
        return bool(pc.any(pc.equal(cells, int(key))).as_py())
    return bool(
        pc.any(
            pc.is_in(
                as_text(cells),
                pa.array([key, key + ".0", key.removesuffix(".0")], pa.large_string()),
            )
        ).as_py()
    )


def distinct_keys(cells: pa.Array) -> pa.DictionaryArray:
    """``keys``, with each distinct cell looked at once."""
    encoded = cells.dictionary_encode()
    merged = keys(encoded.dictionary).dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)


def categories(cells: pa.Array) -> pd.Categorical:
    """Values that differ only in the form of their accents are one."""
    encoded = distinct_keys(cells)
    if not pc.all(pc.string_is_ascii(encoded.dictionary), min_count=0).as_py():
        composed = [normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
        encoded = pa.array(composed, pa.large_string()).take(encoded.indices).dictionary_encode()
    names = encoded.dictionary.to_pylist()
    result = pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), names)
    if is_large(len(names)):  # free text, whose order means nothing
        return result
    return result.reorder_categories(sorted(names, key=natural))


def _compact(values: np.ndarray) -> np.ndarray:
    """Single precision where it loses nothing."""
    with np.errstate(over="ignore"):
        small = values.astype(np.float32)
    return small if np.array_equal(small, values, equal_nan=True) else values


def _sample(cells: pa.Array) -> pa.Array:
    return (
        cells
        if len(cells) <= _SAMPLE
        else cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE))
    )


def are_mixed(cells: pa.Array) -> bool:
    """Whether a sample has codes with letters, such as C536379, among any plain numbers."""
    if not pa.types.is_large_string(cells.type):
        return False
    some = _sample(cells)
    return bool((matches(some, r"\d*[A-Za-z]+\d+|\d+[A-DF-Za-df-z]+")).any())


def _is_plainly_text(cells: pa.Array) -> bool:
    """Whether a long column's sample leaves no doubt, which saves a dozen passes over it."""
    if len(cells) < 10 * _SAMPLE or not pa.types.is_large_string(cells.type):
        return False
    some = _sample(cells).drop_null()
    some = some.filter(pa.array(~among(some, MISSING)))
    words = [*_TRUE, *_FALSE, *"ynft"]
    others = matches(_narrow(some), f"{NUMBER_LIKE}|{_DURATION}|{_CLOCK}") | among(some, words)
    return len(some) > _SAMPLE / 10 and others.mean() < 1 / 4


def _plain_numbers(cells: pa.Array) -> np.ndarray | None:
    if pa.types.is_float32(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    try:
        _sample(cells).cast(pa.float64(), safe=False)  # a cast that fails is slow
        return _compact(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _decimal_mark(table: Table, doubtful: Sequence[str], numeric: Sequence[str]) -> str:
    """The file's decimal mark, from the cells that can be read in only one way."""
    unclear = None
    for name in doubtful:
        cells = table.columns[name]
        commas = matches(cells, f"{_COMMA}|{_GROUPED_BY_POINT}")
        either = matches(cells, _EITHER)
        if (commas & ~either).any():
            return ","
        if unclear is None and (rows := np.flatnonzero(either & matches(cells, _COMMA))).size:
            unclear = name, rows[0]
    if unclear is None:
        return "."
    for name in numeric:
        cells = as_text(table.columns[name])
        if (
            matches(cells, f"{_PLAIN}|{_GROUPED_BY_COMMA}")
            & ~matches(cells, rf"{_EITHER}|[+-]?\d+")
        ).any():
            return "."
    if table.delimiter == ";":
        return ","
    raise _unclear(table, *unclear)


def _unclear(table: Table, name: str, row: int) -> DecimalError:
    cell = table.columns[name][row].as_py()
    cause = (
        f"{cell!r} in column {name!r} may have a decimal {'comma' if ',' in cell else 'point'} or "
        "a thousands separator. Say which mark is the decimal one with --decimal , or --decimal ."
    )
    return DecimalError(str(table.error(row, cause)))


def _refuse_unclear_points(table: Table, names: Sequence[str]) -> None:
    """Between semicolons 88.000 is often 88,000, unless some other point can only be decimal."""
    unclear = []
    for name in names:
        cells = table.columns[name]
        rows = np.flatnonzero(matches(cells, r".*\..*"))
        if not matches(cells.take(rows), _EITHER).all():
            return
        unclear += [(name, row) for row in rows[:1]]
    if unclear:
        raise _unclear(table, *unclear[0])


def _numbers(table: Table, name: str, mark: str) -> np.ndarray:
    typed = table.columns[name]
    cells = pc.if_else(among(typed, MISSING), None, pc.replace_substring(typed, "−", "-"))
    grouped, separator = (_GROUPED_BY_POINT, ".") if mark == "," else (_GROUPED_BY_COMMA, ",")
    plain = rf"{_COMMA}|[+-]?\d+{_EXPONENT}" if mark == "," else _PLAIN
    for row in np.flatnonzero(given(cells) & ~matches(cells, f"{plain}|{grouped}"))[:1]:
        style = " with a decimal comma, as this file's others are" if mark == "," else ""
        cause = f"{typed[row].as_py()!r} in the numeric column {name!r} is not a number{style}"
        raise MixedError(name, str(table.error(row, cause)))
    cells = pc.replace_substring(pc.replace_substring(cells, separator, ""), ",", ".")
    return _compact(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _without_unit(cells: pa.Array) -> pa.Array:
    """Without a currency's sign or a percent sign, if the column has only the one.

    An accountant's brackets become a minus. Mixed units are left, to be refused.
    """
    units = pc.extract_regex(cells, r"(?P<unit>[\p{Sc}%])").flatten()[0].drop_null().unique()
    if len(units) != 1:
        return cells
    is_percent = units[0].as_py() == "%"
    if is_percent and matches(cells, r"[^%]*[1-9][^%]*").any():  # 0.5 may be 50% or 0.5%
        return cells
    cells = pc.replace_substring_regex(cells, r"\s?[\p{Sc}%]\s?", "")
    return pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")


def _narrow(cells: pa.Array) -> pa.Array:
    """Full-width digits and signs as the usual ones."""
    wide = pc.match_substring_regex(cells, "[０-９]")
    return pc.utf8_normalize(cells, "NFKC") if pc.any(wide).as_py() else cells


def _ungrouped(cells: pa.Array) -> pa.Array:
    """Without units, or the spaces or apostrophes between thousands."""
    cells = _without_unit(cells)
    return pc.if_else(matches(cells, _SPACED), pc.replace_substring_regex(cells, _GAP, ""), cells)


def _truth_words(cells: pa.Array, name: str, options: ReadOptions) -> list[str]:
    """The words for true, if this is a column of flags. One letter alone could be anything."""
    filled = (given(cells) & ~among(cells, MISSING)).sum()
    if among(cells, _TRUE + _FALSE).sum() == filled:
        return _TRUE
    for true, false in _LETTERS if options.schema > 1 else ():
        counts = among(cells, true).sum(), among(cells, false).sum()
        if sum(counts) == filled and (all(counts) or name in options.features):
            return true
    return []


def _compound(cells: pa.Array) -> bool:
    """Whether these digits are dates or lists, rather than single numbers."""
    single = matches(cells, f"{_COMMA}|{_GROUPED_BY_COMMA}|{_GROUPED_BY_POINT}|{_SPACED}")
    several = matches(cells, f"{DATE}|{_SERIES}") & ~single
    return bool(several.sum() > max(given(cells).sum() / 10, 1))


def is_numeric(cells: pa.Array) -> bool:
    count = matches(_narrow(cells), NUMBER_LIKE).sum()
    return bool(count and 2 * count >= (given(cells) & ~among(cells, MISSING)).sum())


def _durations(cells: pa.Array) -> np.ndarray | None:
    """In seconds, if they are written as pandas and Python write them."""
    cells = pc.if_else(among(cells, [*MISSING, "nat"]), None, cells)
    if not matches(cells, _DURATION).any():
        return None
    if (matches(cells, f"{_DURATION}|{_CLOCK}") != given(cells)).any():
        return None
    return _compact(pd.to_timedelta(cells.to_pandas()).dt.total_seconds().to_numpy())


def _is_no_quantity(table: Table, name: str, options: ReadOptions) -> bool:
    """Whether numbers are codes by their type, or Excel's dates. A model's columns stay its own."""
    if not options.revised or name in options.features:
        return False
    if name in table.categorical:
        return True
    cells = table.columns[name]
    if not DATE_NAME.fullmatch(name) or cells.null_count == len(cells):
        return False
    if any((matches(as_text(own), SERIAL) != given(own)).any() for own in (_sample(cells), cells)):
        return False
    table.notes.append(f"{table.path.name}: column {name!r} is read as Excel's dates")
    return True


def read_columns(
    table: Table,
    names: Sequence[str],
    categorical: Collection[str],
    decimal: str | None,
    options: ReadOptions | None = None,
) -> dict[str, Values]:
    """A column is numeric if at least half of its filled cells look like numbers."""
    columns: dict[str, Values] = {}
    doubtful, numeric = [], []
    for name in names:
        cells = table.columns[name]
        is_text = name in categorical or _is_plainly_text(cells)
        if is_text or _is_no_quantity(table, name, options or ReadOptions()):
            columns[name] = categories(cells)
        elif (values := _plain_numbers(cells)) is not None:
            columns[name] = values
            numeric.append(name)
        elif true := _truth_words(cells, name, options or ReadOptions()):
            filled = given(cells) & ~among(cells, MISSING)
            columns[name] = np.where(filled, among(cells, true), np.nan).astype(np.float32)
        elif (values := _durations(cells)) is not None:
            columns[name] = values
        elif is_numeric(cells) and not _compound(_narrow(cells)):
            table.columns[name] = _ungrouped(_narrow(cells))
            doubtful.append(name)
        else:
            columns[name] = categories(cells)
    mark = decimal or _decimal_mark(table, doubtful, numeric + doubtful)
    is_new = options is not None and options.schema > 2 and not options.features
    if is_new and mark == "." and not decimal and table.delimiter == ";":
        _refuse_unclear_points(table, numeric + doubtful)
    # Then a point is not what the plain reading took it for, except in a workbook's true numbers.
    if mark == "," and (decimal or not is_sheet(table.path)):
        texts = (name for name in numeric if pa.types.is_large_string(table.columns[name].type))
        doubtful += [
            name for name in texts if pc.any(pc.match_substring(table.columns[name], ".")).as_py()
        ]
    for name in doubtful:
        columns[name] = _numbers(table, name, mark)
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            for row in np.flatnonzero(np.isinf(column))[:1]:
                raise table.error(row, f"column {name!r} has an infinite value")
    return {name: columns[name] for name in names}


def folded(name: str) -> str:
    """Without what differs when a value is typed by hand: case, form and a final full stop."""
    return normalize("NFKC", name).casefold().removeprefix("'").removesuffix(".")
