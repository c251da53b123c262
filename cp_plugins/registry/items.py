"""What each kind of item allows, stated once. Other code asks these fields, and not the name."""

from dataclasses import dataclass

_USUAL = ("logistic", "trees")
_ON_NODES = ("no-edges", *_USUAL)
_WITH_LABELS = ("logistic", "propagation", "label-regression", "label-trees")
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

    @property
    def takes_known(self) -> bool:
        """Whether a user can hand over a row's class, or be asked for it."""
        return self.exclusive and self.rows_are_given

    @property
    def offered(self) -> tuple[str, ...]:
        """What advice may point to. Sets and stated shares need what known labels need."""
        return ("known", "shares", "sets") if self.takes_known else ()


ITEM_KINDS = {
    "nodes": ItemKind(_ON_NODES, on_nodes=True, on_one_graph=("smoothed", *_WITH_LABELS)),
    "labels": ItemKind(_ON_NODES, on_nodes=True, exclusive=False, on_one_graph=_ON_NODES),
    "edges": ItemKind(_USUAL, directed=True, on_one_graph=_WITH_LABELS),
    "pairs": ItemKind(_USUAL, rows_are_given=False),
    "graphs": ItemKind((*_USUAL, *_ON_SUBTREES)),
}
"""``labels`` are nodes with several, and ``pairs`` are possible edges."""
