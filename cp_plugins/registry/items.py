"""What each kind of item allows, stated once. Other code asks these fields, and not the name."""

from dataclasses import dataclass, replace

_USUAL = ("logistic", "trees")
_ON_NODES = ("no-edges", *_USUAL)
_WITH_LABELS = ("logistic", "propagation", "label-regression", "label-trees")
_FOR_NUMBERS = ("ridge", "residual-trees", "median-trees")
_ON_SUBTREES = ("wl-counts", "wl-deep", "wl-present", "wl-trees")


@dataclass(frozen=True)
class ItemKind:
    """A unit and a label type, as far as they matter before a head is built."""

    candidates: tuple[str, ...]
    """Those that ``auto`` pools with its network, unless it is told otherwise."""
    on_nodes: bool = False
    """Whether the rows are the graph's nodes. If not, they are a table of measurements."""
    exclusive: bool = True
    """Whether a row has one class."""
    rows_are_given: bool = True
    """Cleared if the head draws its rows at random, so that a user cannot name one."""
    directed: bool = False
    """Whether a row's measurements depend on the direction of the edges."""
    on_one_graph: tuple[str, ...] = ()
    """The ``candidates`` where the source and the target share a graph; none if they cannot."""
    numeric: bool = False
    """Whether a row has a number."""
    on_pairs: bool = False
    """Whether a row belongs to two nodes, so that a batch of rows is a batch of nodes too."""

    @property
    def label_type(self) -> str:
        if self.numeric:
            return "number"
        return "class" if self.exclusive else "labels"

    @property
    def takes_one(self) -> bool:
        """Whether a row has one label: a class or a number."""
        return self.exclusive or self.numeric

    @property
    def takes_known(self) -> bool:
        """Whether a user can hand over a row's label, or be asked for it."""
        return self.takes_one and self.rows_are_given

    @property
    def takes_classes(self) -> bool:
        """Whether a user can speak of the rows' classes: their shares, or one that is sought."""
        return self.exclusive and self.rows_are_given

    @property
    def with_numbers(self) -> "ItemKind":
        on_one_graph = _FOR_NUMBERS if self.on_one_graph else ()
        return replace(
            self, candidates=_FOR_NUMBERS, on_one_graph=on_one_graph, exclusive=False, numeric=True
        )

    @property
    def offered(self) -> tuple[str, ...]:
        """What advice may point to. Sets and stated shares need what known labels need."""
        if self.numeric:
            return "known", "sets"
        return ("known", "shares", "sets") if self.takes_known else ()


ITEM_KINDS = {
    "nodes": ItemKind(_ON_NODES, on_nodes=True, on_one_graph=("smoothed", *_WITH_LABELS)),
    "labels": ItemKind(_ON_NODES, on_nodes=True, exclusive=False, on_one_graph=_ON_NODES),
    "edges": ItemKind(_USUAL, directed=True, on_pairs=True, on_one_graph=_WITH_LABELS),
    "pairs": ItemKind(_USUAL, rows_are_given=False, on_pairs=True),
    "graphs": ItemKind((*_USUAL, *_ON_SUBTREES), on_one_graph=(*_USUAL, *_ON_SUBTREES)),
}
"""``labels`` are nodes with several, and ``pairs`` are possible edges."""

HEADS = {
    "node": {"class": "node", "labels": "multilabel", "number": "number"},
    "edge": {"class": "edge", "number": "edge-number"},
    "graph": {"class": "graph", "number": "graph-number"},
    "link": {"class": "link"},
}
"""The head for each unit and type of label. Every one takes one graph or two, and a database's
rows are nodes. What is not here is refused."""
