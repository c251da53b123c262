"""Keeps in a schema what its columns measure on the target as a whole, for every later graph."""

from collections.abc import Callable
from typing import Any

from cp_benchmark.data.columns import kind_of
from cp_benchmark.data.columns.base import Cells, Field
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.degrees import degree_ranks
from cp_benchmark.data.schema import Schema


def thawed(schema: Any) -> Any:
    """Each graph is then measured for itself, as a source is."""
    if isinstance(schema, list):
        return list(map(thawed, schema))
    inner = {key: thawed(schema[key]) for key in schema.keys() & {"fields", "items"}}
    if schema.get("kind") == "joined":
        inner["parts"] = thawed(schema["parts"])
    return {key: value for key, value in schema.items() if key != "frozen"} | inner


def _with_fields(schema: Schema, dataset: Dataset, change: Callable[..., Field]) -> Schema:
    """A column that the graph lacks is left for ``encode`` to refuse."""
    present = dataset.columns or {}
    fields = [
        change(field, Cells(dataset, field["name"], [])) if field["name"] in present else field
        for field in schema.get("fields", [])
    ]
    return schema | ({"fields": fields} if fields else {})


def _frozen_field(field: Field, cells: Cells) -> Field:
    if cells.numeric != field.get("numeric"):
        return field
    measures = kind_of(field, cells.dataset.kinds).measure(field, cells)
    return field | ({"frozen": measures} if measures else {})


def frozen(schema: Schema, target: Dataset) -> Schema:
    schema = _with_fields(thawed(schema), target, _frozen_field)
    if "items" in schema:
        schema["items"] = _with_fields(schema["items"], target.rows, _frozen_field)
    if schema["kind"] == "joined":
        schema["parts"] = [frozen(part, target) for part in schema["parts"]]
    if schema["kind"] == "degree":
        schema["frozen"] = degree_ranks(target.graph)
    return schema


def revealed(schema: Schema, dataset: Dataset) -> Schema:
    """For naming features: with the rare values that this graph has in plain text."""
    return _with_fields(
        schema, dataset, lambda field, cells: kind_of(field, dataset.kinds).revealed(field, cells)
    )
