"""Which of a graph's rows a tensor's rows are, and the edges among them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cp_plugins.graph.graph import Graph


@dataclass(frozen=True, eq=False)
class Rows:
    graph: Graph
    chosen: np.ndarray | Tensor | None = None
    """None for all, in their order."""

    @property
    def indices(self) -> Tensor:
        """Each row's position in its own whole graph."""
        if self.chosen is None:
            return torch.arange(self.graph.num_nodes, device=self.graph.device)
        return torch.as_tensor(self.chosen, device=self.graph.device)

    @property
    def edge_index(self) -> Tensor:
        """Both directions of each edge between two of the rows, as positions among the rows."""
        if self.chosen is None:
            return self.graph.edge_index
        chosen = self.indices.cpu().numpy()
        ends = np.array(self.graph.links[chosen][:, chosen].nonzero(), np.int64)
        return torch.as_tensor(ends, device=self.graph.device)

    def among(self, places: np.ndarray | Tensor) -> "Rows":
        """Some of these rows."""
        if self.chosen is None:
            return Rows(self.graph, places)
        return Rows(self.graph, self.indices[torch.as_tensor(places, device=self.graph.device)])
