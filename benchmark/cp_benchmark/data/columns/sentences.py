"""A text's vector from a frozen sentence encoder, which stands beside its words."""

import numpy as np

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.words import Text
from cp_benchmark.data.text_model import TextModel

_LENGTH = 3.0  # of a vector: that of nine words
_SAMPLE = 5000  # texts of each graph, which set the centre
_WORDS = ("text", "characters")


def is_prose(field: Field | None, source: Cells, target: Cells) -> bool:
    """Two languages may share no word, so a column that no kind could use counts too."""
    if source.numeric or (field or {}).get("kind") in _WORDS:
        return not source.numeric
    return (field is None or field["kind"] in ("group", "category")) and Text().suits(
        source, target
    )


def fitted(name: str, source: Cells, target: Cells) -> Field:
    """All places share one scale, so that distances and angles stay as the encoder made them."""
    model = TextModel.find(name, download=True)
    texts = [text for c in (source, target) for text in c.texts[:: 1 + len(c.texts) // _SAMPLE]]
    vectors = model.vectors(texts, model.prompt)
    centre = vectors.mean(0)
    length = float(np.linalg.norm(vectors - centre, axis=1).mean()) or 1.0
    source.note(f"column {source.name!r} also gets the vectors of {name}")
    return {
        "kind": "sentence",
        "numeric": False,
        "model": model.name,
        "revision": model.revision,
        "prompt": model.prompt,
        "centre": centre.round(5).tolist(),
        "scale": length / _LENGTH,
    }


class Sentences(Column):
    name = "sentence"

    def recognises(self, source: Cells, target: Cells) -> bool:
        """It is added to a column's own kind, and only when a model is named."""
        return False

    def transform(self, field: Field, cells: Cells) -> np.ndarray:
        model = TextModel.find(field["model"], revision=field["revision"])
        table = np.zeros((len(cells.counts) + 1, len(field["centre"])), np.float32)
        if len(cells.texts):
            vectors = model.vectors(cells.texts.tolist(), field.get("prompt", ""))
            table[cells.texts.index] = (vectors - field["centre"]) / field["scale"]
        return table[cells.categories.codes]

    def names(self, field: Field) -> list[str]:
        return [f"{field['name']}: its meaning"] * len(field["centre"])

    def summarise(self, field: Field, cells: Cells) -> dict[str, object]:
        return {}
