"""A graph without labels, and its lazily built operators."""

import copy
import hashlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor

from cp_plugins.errors import InputError
from cp_plugins.graph import inputs, pyg
from cp_plugins.graph.large import is_large
from cp_plugins.graph.operators import Operator, normalise_rows, normalise_symmetric
from cp_plugins.graph.relations import Relations

T = TypeVar("T")


class Graph:
    """Features and undirected edges, without the labels that score, so no method can read those.

    Self-loops are dropped. An edge listed more than once, in either direction, counts once, with
    its largest weight.

    Args:
        x: Nodes × features, dense or sparse.
        edge_index: 2 × edges, of the nodes' positions; or None.
        edge_weight: One for each of those, or None.
    """

    rows_are_nodes = True
    """Cleared in a table of measurements of edges, pairs or small graphs."""
    origin: "Graph | None" = None
    """The same graph with plainer features, if an encoding offers it."""
    flow: np.ndarray | None = None
    """Each node's count of outgoing and of incoming edges, if the edges were given directed."""
    listed_flow: np.ndarray | None = None
    """The same counts where the edges only look undirected, as part of a directed graph may."""
    listed: sp.csr_array | None = None
    """True for each edge as it was listed, from row to column. See ``arcs``."""
    visible: np.ndarray | None = None
    """Where one graph is both source and target, the labels that a prediction may rest on, in
    torch's form. They are never those that score, or that validate."""
    members: np.ndarray | None = None
    """In a set of graphs, the number of each node's graph."""
    pairs: np.ndarray | None = None
    """The edges or node pairs to classify, as 2 × pairs positions."""
    item_features: Any = None
    """A row for each of those graphs or pairs, if they have features of their own."""
    given: "Graph | None" = None
    """The graph before its encoding, for models that look at it in their own way."""
    row_ids: np.ndarray | None = None
    """The user's id of each row that is classified, as text. Without them, positions serve."""
    numbered = False
    """Set if those ids are made of row numbers, which any other graph may have too."""
    column_names: np.ndarray | None = None
    """For each of those rows' own features, the column of a table that it comes from."""
    from_groups: np.ndarray | None = None
    """A mask of those own features that describe a row's group, whatever its code."""
    relative: Mapping[str, np.ndarray] = {}
    """Masks of the ``nodes``' and ``items``' features that also depend on the other rows."""
    relations: Relations | None = None
    """The edges by kind, if there are kinds."""
    asked: int | None = None
    """Where nodes are of several kinds, the number of those to label, which come first."""
    embedded: np.ndarray | None = None
    """A mask of the features that are the places of a text model's vectors."""
    node_ids: np.ndarray | None = None
    """Where edges or pairs are classified, the user's id of each node."""
    offsets: np.ndarray | None = None
    """Rows × classes: log odds that are known of a row apart from any model."""
    featureless = False
    """Set if its features were made from its edges, since it had none."""

    def __init__(self, x: Any, edge_index: Any, edge_weight: Any = None) -> None:
        self.matrix = inputs.features(x)
        """The features on the host: a SciPy CSR array if they are sparse, else a NumPy array."""
        self.num_nodes, self.num_features = self.matrix.shape
        self.links = inputs.links(edge_index, edge_weight, self.num_nodes)
        """The symmetric adjacency matrix A on the host, as a SciPy CSR array."""
        self.flow = inputs.flow(edge_index, self.num_nodes)
        if self.flow is None:
            self.listed_flow = inputs.listed_flow(edge_index, self.num_nodes)
        if self.flow is not None or (self.listed_flow is not None and not is_large(self.num_nodes)):
            self.listed = inputs.arcs(edge_index, self.num_nodes)
        self.num_edges: int = self.links.nnz // 2
        self.device, self.dtype = torch.device("cpu"), torch.float32
        self._store: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, data: Any, role: str = "graph") -> "Graph":
        """The graph in a PyG ``Data`` or a ``LabelledGraph``. Labels are not read."""
        if isinstance(data, Graph):
            return data
        if isinstance(data, LabelledGraph):
            return data.graph
        try:
            typed, data = data, pyg.homogeneous(data)
            if getattr(data, "x", None) is None:
                raise InputError(f"expected a PyG Data with features x, got {type(data).__name__}")
            graph = cls(data.x, *pyg.edges(data, role))
            if len(getattr(typed, "edge_types", ())) > 1:
                arcs = {
                    " ".join(k): inputs.arcs(typed[k].edge_index, graph.num_nodes)
                    for k in typed.edge_types
                }
                graph.relations = Relations(
                    {k: sp.csr_array(own * graph.links.sign()) for k, own in arcs.items()}
                )
            return graph
        except InputError as error:
            raise InputError(f"{role}: {error}") from None

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> "Graph":
        """A view whose operators live on this device. Each is moved there once."""
        view = copy.copy(self)
        view.device, view.dtype = torch.device(device), dtype or self.dtype
        return view

    def with_features(self, x: Any) -> "Graph":
        """The same edges with other features."""
        other = copy.copy(self)
        other.matrix, other.origin, other._store = inputs.features(x), None, {}
        if other.matrix.shape[0] != self.num_nodes:
            raise InputError(f"expected features for {self.num_nodes} nodes")
        other.num_features = other.matrix.shape[1]
        return other

    def with_items(self, members: Any = None, pairs: Any = None, features: Any = None) -> "Graph":
        """The same graph, saying which graphs or pairs within it are to be classified."""
        other = copy.copy(self)
        other.members, other.pairs, other._store = members, pairs, {}
        other.item_features = None if features is None else inputs.features(features)
        return other

    def with_links(self, links: Any, x: Any = None) -> "Graph":
        """Other edges, as a symmetric matrix, and perhaps other nodes too."""
        other = copy.copy(self)
        other.matrix = self.matrix if x is None else inputs.features(x)
        other.links, other.origin, other._store = sp.csr_array(links), None, {}
        other.links.sort_indices()
        if x is not None:
            other.row_ids = other.listed_flow = other.visible = None
            other.node_ids = other.offsets = None
        other.listed = other.relations = other.asked = None
        other.num_nodes, other.num_edges = links.shape[0], other.links.nnz // 2
        return other

    def with_direction(self, directed: bool) -> "Graph":
        """With in- and out-degrees as the edges were listed, or with none."""
        flow = (self.listed_flow if self.flow is None else self.flow) if directed else None
        if flow is self.flow:
            return self
        other = copy.copy(self)
        other.flow = flow
        other._store = {}
        return other

    def forget_direction(self) -> None:
        """For a reader that knows the graph to be undirected."""
        self.flow = self.listed_flow = self.listed = None

    def seeing(self, labels: np.ndarray | None) -> "Graph":
        """A view with these ``visible`` labels."""
        view = copy.copy(self)
        view.visible = labels
        return view

    @property
    def plainest(self) -> "Graph":
        """Its ``origin``, or itself."""
        return self.origin or self

    @property
    def is_embedded(self) -> np.ndarray:
        """For each feature. After an encoding that changes their number, none is."""
        if self.embedded is None or len(self.embedded) != self.num_features:
            return np.zeros(self.num_features, bool)
        return self.embedded

    def _some(self, nodes: np.ndarray | slice) -> Any:
        return self.matrix[nodes]

    def rows(self, nodes: np.ndarray | slice) -> "Graph":
        """These nodes' features, and no edges."""
        other = copy.copy(self)
        other.matrix = self._some(nodes)
        other.num_nodes, other.num_edges = other.matrix.shape[0], 0
        other.links = sp.csr_array((other.num_nodes,) * 2)
        other.origin = other.flow = other.listed_flow = other.row_ids = None
        other.listed = other.visible = other.relations = other.asked = None
        other.node_ids = other.offsets = None
        other._store = {}
        return other

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build something once for this graph, device and type."""
        key = (key, self.device, self.dtype)
        if key not in self._store:
            self._store[key] = build()
        return self._store[key]

    def operator(
        self, key: Hashable, build: Callable[[], Any], symmetric: bool = False
    ) -> Operator:
        """A cached operator from a function that returns a SciPy matrix."""
        return self.cached(key, lambda: self.place(build(), symmetric))

    def place(self, matrix: Any, symmetric: bool = False) -> Any:
        """Put a host matrix on this graph's device: an ``Operator`` if sparse, else a tensor."""
        if sp.issparse(matrix):
            return Operator.from_scipy(matrix, self.device, self.dtype, symmetric)
        return torch.as_tensor(matrix, dtype=self.dtype, device=self.device)

    @property
    def x(self) -> Tensor | Operator:
        """The features. Either form multiplies a weight matrix with ``@``."""
        return self.cached("x", lambda: self.place(self.matrix))

    @property
    def edge_index(self) -> Tensor:
        """Both directions of each edge, on the device, as PyG's layers take them."""

        def build() -> Tensor:
            return torch.as_tensor(np.array(self.links.nonzero(), np.int64), device=self.device)

        return self.cached("edge-index", build)

    @property
    def edge_weight(self) -> Tensor | None:
        """In the order of ``edge_index``. As in PyG, it is None if all are 1."""

        def build() -> Tensor | None:
            weights = self.links.data[self.links.data != 0]
            return None if (weights == 1).all() else self.place(weights)

        return self.cached("edge-weight", build)

    @property
    def arcs(self) -> sp.csr_array:
        """1 for each edge from row to column, on the host. An undirected edge goes both ways."""

        def build() -> sp.csr_array:
            edges = sp.csr_array(self.links.sign(), dtype=np.float32)
            directed = self.flow is not None and self.listed is not None
            return sp.csr_array(edges * self.listed) if directed else edges

        return self.cached(("arcs", self.flow is None), build)

    @property
    def looped(self) -> sp.csr_array:
        """A + I, on the host."""
        return self.links + sp.eye_array(self.num_nodes, dtype=self.links.dtype, format="csr")

    @property
    def adjacency(self) -> Operator:
        """Â = D̃^(-1/2) (A + I) D̃^(-1/2). Causal edges work one way, so they get D̃⁻¹ (A + I)."""
        if (relations := self.relations) and relations.causal:
            return self.operator(
                "causal", lambda: normalise_rows(self.looped + relations.union(self.num_nodes))
            )
        return self.operator("adjacency", lambda: normalise_symmetric(self.looped), symmetric=True)

    @property
    def incidence(self) -> Operator:
        """Δ: a row per edge, with entries ±√(w / d̃) at its ends, so that ΔᵀΔ = I - Â."""
        return self.operator("incidence", self._incidence)

    def _incidence(self) -> sp.csr_array:
        upper = sp.triu(self.links).tocoo()
        ends = np.column_stack([upper.row, upper.col])
        degrees = self.links.sum(axis=1, dtype=np.float64) + 1
        values = np.sqrt(upper.data[:, None] / degrees[ends]) * [1, -1]
        starts = np.arange(0, ends.size + 1, 2)
        return sp.csr_array((values.ravel(), ends.ravel(), starts), (len(ends), self.num_nodes))

    @property
    def clustered(self) -> tuple[Tensor, Tensor, "Graph"]:
        """A node order that keeps neighbours close, its inverse, and the edges in that order."""

        def build() -> tuple[Tensor, Tensor, Graph]:
            order = reverse_cuthill_mckee(self.links, symmetric_mode=True).astype(np.int64)
            place, links = np.argsort(order), self.links.tocoo()
            blank = np.ones((self.num_nodes, 1))
            graph = Graph(blank, place[np.stack([links.row, links.col])], links.data)
            return torch.from_numpy(order), torch.from_numpy(place), graph.to("cpu", self.dtype)

        return self.cached("clustered", build)

    @property
    def fingerprint(self) -> str:
        """SHA-256 of the features and the undirected edges. Stored keys have it, so it is fixed."""
        return self.cached("fingerprint", self._fingerprint)

    @property
    def direction_digest(self) -> bytes:
        """What the fingerprint leaves out. A cache needs both."""
        if self.flow is None:
            return b""
        return hashlib.sha256(np.ascontiguousarray(self.flow).data).digest()

    @property
    def digest(self) -> np.ndarray:
        """The fingerprint as bytes, which a saved model can hold."""
        return np.frombuffer(bytes.fromhex(self.fingerprint), np.uint8)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr(tuple(map(int, self.matrix.shape))).encode())
        for places in (self.members, self.pairs):
            digest.update(b"" if places is None else np.ascontiguousarray(places, "<i8").tobytes())
        digest.update(self.relations.digest if self.relations else b"")
        own = [] if self.item_features is None else [self.item_features]
        for part in (self.matrix, self.links, *own):
            if sp.issparse(part):
                for places in (part.indptr, *np.array_split(part.indices, 16)):
                    digest.update(places.astype("<i8").data)
            digest.update(
                np.ascontiguousarray(part.data if sp.issparse(part) else part, "<f4").data
            )
        return digest.hexdigest()

    def __repr__(self) -> str:
        return (
            f"Graph(nodes={self.num_nodes}, edges={self.num_edges}, features={self.num_features})"
        )


@dataclass(frozen=True)
class LabelledGraph:
    """A light stand-in for PyG's ``Data`` that keeps its operators from one fit to the next."""

    graph: Graph
    y: np.ndarray | None = None
    """A label per node, or per item if the graph names any."""
    train_mask: Any = None
    node_y: np.ndarray | None = None
    """Where ``y`` is the edges', the nodes' own labels."""
    times: Any = None
    """In a source, each row's time. Validation then takes the latest labels."""
    groups: Any = None
    """In a source, each row's group. Validation then takes whole groups."""
    rebuilt: Callable[[np.ndarray], Graph] | None = None
    """If some features read labels: from a mask of the labels that they may read, the graph."""

    @property
    def labels(self) -> np.ndarray:
        """``y``, for a graph that must have it."""
        return inputs.labels(self, self.graph.num_nodes, "the graph")

    def to_pyg(self) -> Any:
        from torch_geometric.data import Data  # takes seconds to import

        matrix, links = self.graph.matrix, self.graph.links.tocoo()
        weighted = bool((links.data != 1).any())
        return Data(
            x=torch.from_numpy(matrix.toarray() if sp.issparse(matrix) else matrix),
            edge_index=torch.from_numpy(np.stack([links.row, links.col]).astype(np.int64)),
            edge_weight=torch.from_numpy(links.data).float() if weighted else None,
            y=None if self.y is None else torch.from_numpy(self.y.astype(np.int64)),
        )
