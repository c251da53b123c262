"""The kinds of column. Each is fitted to a field, which is plain JSON, and encodes by it."""

from cp_benchmark.data.columns.base import Field, Kind
from cp_benchmark.data.columns.categories import Categories, Groups
from cp_benchmark.data.columns.dates import Dates
from cp_benchmark.data.columns.numbers import Numbers
from cp_benchmark.data.columns.vectors import Vectors
from cp_benchmark.data.columns.words import Tags, Text

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (Groups(), Numbers(), Dates(), Vectors(), Tags(), Text(), Categories())
}


def kind_of(field: Field) -> Kind:
    """Version 1 of the schema did not name its two kinds."""
    return KINDS[field.get("kind", Categories.name if "levels" in field else Numbers.name)]
