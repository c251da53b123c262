"""What the kernels ask of a sparse matrix and of a graph. ``cp_plugins.graph`` provides both."""

from typing import Protocol

import numpy as np
from torch import Tensor


class Matrix(Protocol):
    indices: Tensor
    values: Tensor

    @property
    def arrays(self) -> tuple[Tensor, Tensor, Tensor]: ...
    @property
    def T(self) -> "Matrix": ...
    def by_degree(self, square: bool) -> tuple[np.ndarray, ...]: ...
    def check(self, h: Tensor) -> None: ...
    def product(self, h: Tensor) -> Tensor: ...


class Edges(Protocol):
    num_edges: int

    @property
    def adjacency(self) -> Matrix: ...
    @property
    def incidence(self) -> Matrix: ...
    @property
    def clustered(self) -> tuple[Tensor, Tensor, "Edges"]: ...
