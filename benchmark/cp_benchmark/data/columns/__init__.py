"""The kinds of column. Each is fitted to a field, which is plain JSON, and transforms by it."""

from collections.abc import Mapping

from cp_benchmark.data.catalogue import cp_columns
from cp_benchmark.data.columns.base import Column, Field
from cp_plugins.errors import ConfigError

KINDS: dict[str, Column] = {spec.name: spec.build() for spec in cp_columns()}
"""The built-in ones."""


def kind_of(field: Field, plugins: Mapping[str, Column] | None = None) -> Column:
    """Version 1 of the schema did not name its two kinds."""
    name = field.get("kind", "category" if "levels" in field else "number")
    if (kind := {**KINDS, **(plugins or {})}.get(name)) is None:
        raise ConfigError(
            f"the model reads column {field['name']!r} as {name!r}, which no plugin offers. "
            "Install that plugin, or pass it with --plugin"
        )
    return kind
