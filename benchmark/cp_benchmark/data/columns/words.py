"""Free text and lists of tags, as indicators of the words that both graphs use."""

import itertools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.comparing import BARS, Comparison, about
from cp_plugins.privacy import FEW, concealed, is_concealed, shown

MAX_WORDS = 10_000
MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"
_SAMPLE = 2000  # distinct cells that decide a column's kind
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces count character by character
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are part of a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_INDIC}])+")
_WITHOUT_SPACES = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"  # Thai, Lao, Burmese and Khmer
_LETTERS = re.compile(r"[^\s\d!-/:-@\[-`{-~]+")  # with the marks that such scripts put on them
_IDEOGRAPH = re.compile(f"[{_UNSPACED}]")
_GRAM = 3
_SHORT = 4  # words, on average
_CODES = 0.2  # of the cells have digits, if they are ids and not names
_FEWEST_NAMES = 200  # among fewer, pieces are mostly noise
_FAMILIAR = 1 / 3  # of the source's familiar words in a cell; shorter texts alone lose fewer
_LONGEST_TAG = 3  # words, on average; longer pieces between commas are prose


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _incidence(columns: Any, starts: Any, width: int) -> sp.csr_array:
    entries = np.ones(len(columns), np.float32), np.asarray(columns), np.asarray(starts)
    return sp.csr_array(entries, (len(starts) - 1, width))


def _indicators(cells: Cells, kind: "Text") -> tuple[sp.csr_array, list[str]]:
    """Which words each cell has, and those words in alphabetical order."""

    def build() -> tuple[Any, sp.csr_array, list[str]]:
        # The last row stands for an empty cell.
        texts = [*cells.texts.reindex(range(len(cells.counts)), fill_value=""), ""]
        cut = pc.split_pattern(pa.array(texts, pa.large_string()), kind.separator)
        pieces = cut.flatten().dictionary_encode()
        numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        found, starts = array("i"), array("i", [0])
        for piece in pieces.dictionary.to_pylist():  # far fewer than the cells
            found.extend(map(numbers.__getitem__, set(kind.split(piece))))
            starts.append(len(found))
        words = sorted(numbers)
        of_pieces = _incidence(found, starts, len(words))[:, [numbers[word] for word in words]]
        distinct = _incidence(pieces.indices, cut.offsets, len(pieces.dictionary)) @ of_pieces
        distinct.data[:] = 1
        return cells.column, distinct[cells.categories.codes.astype(np.int64)], words

    # A fit asks several times. The column is kept too, so that no other takes its id.
    return cells.dataset.graph.cached((kind.name, id(cells.column)), build)[1:]


def _picked(indicators: sp.csr_array, words: list[str], wanted: list[str]) -> sp.csr_array:
    """A column for each wanted word, which is empty if no cell has it."""
    places = dict(zip(wanted, range(len(wanted)), strict=True))
    new = np.array([places.get(word, -1) for word in words], np.int32)
    old = np.flatnonzero(new >= 0).astype(np.int32)
    choice = sp.csr_array(
        (np.ones(len(old), np.float32), (old, new[old])), (len(words), len(wanted))
    )
    return (indicators @ choice).sign().sorted_indices()


class Text(Column):
    name = "text"
    separator = " "
    """No word of ``split`` spans it."""

    @staticmethod
    def split(text: str) -> list[str]:
        return _WORD.findall(_folded(text))

    def _pieces(self, cells: Cells, split: Callable[[str], list[str]]) -> list[list[str]]:
        return [split(text) for text in cells.texts[:: 1 + len(cells.texts) // _SAMPLE]]

    def suits(self, source: Cells, target: Cells) -> bool:
        """Cells of several words that seldom repeat whole, or that are sentences."""
        words = np.mean([len(cell) for cell in self._pieces(source, self.split)] or [0])
        repeats = source.share(source.counts[source.texts.index] > 1)
        carried = target.share(target.texts.isin(source.texts))
        return bool((words > 1.5 and repeats < 0.5) or (words > _LONGEST_TAG + 1 and carried < 0.9))

    def recognises(self, source: Cells, target: Cells) -> bool:
        return not source.numeric

    def fit(self, source: Cells, target: Cells) -> Field | None:
        if not self.suits(source, target):
            return None
        used, every = _indicators(source, self)
        here, there = used.sum(axis=0), _picked(*_indicators(target, self), every).sum(axis=0)
        useful = np.flatnonzero((here > 1) & (there > 0) & (here < len(source.blank)))
        commonest = np.sort(useful[np.argsort(-here[useful], kind="stable")[:MAX_WORDS]])
        rare = np.maximum(here, there)[commonest] < FEW
        found = zip([every[k] for k in commonest], rare, strict=True)
        words = [concealed(word) if is_rare else word for word, is_rare in found]
        return {"words": words} if words else None

    def transform(self, field: Field, cells: Cells) -> Any:
        indicators, words = _indicators(cells, self)
        if any(map(is_concealed, stored := set(field["words"]))):
            words = [word if word in stored else concealed(word) for word in words]
        return _picked(indicators, words, field["words"])

    def names(self, field: Field) -> list[str]:
        return [f"{field['name']} has {shown(word)!r}" for word in field["words"]]

    def revealed(self, field: Field, cells: Cells) -> Field:
        plain = {concealed(word): word for word in _indicators(cells, self)[1]}
        return field | {"words": [plain.get(word, word) for word in field["words"]]}

    def summarise(self, field: Field, cells: Cells) -> dict[str, Any]:
        shares = self.transform(field, cells).mean(axis=0)
        top = np.argsort(-shares, kind="stable")[:BARS]
        return {"top": top.tolist(), "shares": shares[top].tolist(), "count": float(shares.sum())}

    def compare(self, field: Field, cells: Cells) -> Comparison:
        summary = field["summary"]
        shares = self.transform(field, cells).mean(axis=0)
        warning = None
        if (count := float(shares.sum())) < _FAMILIAR * summary["count"]:
            text = (
                f"has {count:.1f} familiar words for each node, against {summary['count']:.1f} in "
                "the source. Check its spelling, or train again with this graph as the target. "
                f"For another language, add --text-model {MULTILINGUAL}"
            )
            warning = about(field, text, "column-words", source=summary["count"], here=count)
        words = [shown(field["words"][k]) for k in summary["top"]]
        return Comparison(warning, words, summary["shares"], shares[summary["top"]].tolist())


class Characters(Text):
    """Short names seldom share a whole word, and a script without spaces shows none."""

    name = "characters"

    @staticmethod
    def split(text: str) -> list[str]:
        words = _LETTERS.findall(_folded(text))
        pieces = []
        for word in words:
            size = 2 if _IDEOGRAPH.match(word) else _GRAM
            marked = f"<{word}>"
            pieces += [f"…{marked[k : k + size]}…" for k in range(len(marked) - size + 1)]
        return Text.split(text) + pieces

    def suits(self, source: Cells, target: Cells) -> bool:
        texts = source.texts[:: 1 + len(source.texts) // _SAMPLE]
        repeats = source.share(source.counts[source.texts.index] > 1)
        if len(texts) < _FEWEST_NAMES or repeats >= 0.5:
            return False
        if texts.str.contains(_WITHOUT_SPACES).mean() > 0.5:
            return True
        words = np.mean([len(text.split()) for text in texts])
        return bool(words <= _SHORT and texts.str.contains(r"\d").mean() < _CODES)


class Tags(Text):
    name = "tags"
    separator = ","

    @staticmethod
    def split(text: str) -> list[str]:
        pieces = (piece.strip(" \t\"'[]{}()") for piece in re.split(r"[,;|\n]|' '", _folded(text)))
        return [piece for piece in pieces if piece]

    def suits(self, source: Cells, target: Cells) -> bool:
        """Short pieces that recur in different company, which "Paris, France" does not."""
        cells = self._pieces(source, self.split)
        pieces = [piece for cell in cells for piece in cell]
        if len(pieces) < 1.1 * len(cells) or not pieces:
            return False
        short = np.mean([len(Text.split(piece)) for piece in pieces]) <= _LONGEST_TAG
        return bool(short and 1.5 * len(set(pieces)) <= len(pieces))
