"""A constant sparse matrix that multiplies dense tensors, with gradients, on any device."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from cp_plugins.graph.large import is_large
from cp_plugins.kernels import sparse, tiles
from cp_plugins.kernels.buffers import scratch
from cp_plugins.kernels.runtime import fused, in_reference


class Operator:
    """A CSR matrix. ``operator @ h`` is differentiable in ``h``; ``operator.T`` is built once."""

    def __init__(
        self,
        indptr: Tensor,
        indices: Tensor,
        values: Tensor,
        shape: tuple[int, int],
        symmetric: bool = False,
    ) -> None:
        self.indptr, self.indices, self.values = indptr, indices, values
        self.shape, self.symmetric = shape, symmetric
        self.lasting = True
        """Cleared for a matrix that serves one step, which is not worth sorting."""
        self._pattern: Operator | None = None
        self._sorted: dict[bool, tuple[np.ndarray, ...]] = {}

    @classmethod
    def from_scipy(
        cls, matrix: Any, device: torch.device, dtype: torch.dtype, symmetric: bool = False
    ) -> "Operator":
        matrix = sp.csr_array(matrix)
        matrix.sum_duplicates()
        whole = torch.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else torch.int64
        return cls(
            torch.as_tensor(matrix.indptr, dtype=whole, device=device),
            torch.as_tensor(matrix.indices, dtype=whole, device=device),
            torch.as_tensor(matrix.data, dtype=dtype, device=device),
            matrix.shape,
            symmetric,
        )

    def to_scipy(self) -> sp.csr_array:
        indptr, indices, values = (part.cpu().numpy() for part in self.arrays)
        return sp.csr_array((values, indices, indptr), self.shape)

    @property
    def arrays(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.indptr, self.indices, self.values

    @cached_property
    def rows(self) -> Tensor:
        """The row of each stored entry."""
        counts = self.indptr.diff().long()
        return torch.repeat_interleave(counts, output_size=len(self.indices))

    def with_values(self, values: Tensor) -> "Operator":
        """The same pattern with other constant entries, as dropout needs."""
        result = Operator(self.indptr, self.indices, values, self.shape)
        result._pattern, result.lasting = self._pattern or self, False
        return result

    @cached_property
    def _transposition(self) -> tuple[Tensor, Tensor, Tensor]:
        if self.indices.device.type != "cpu":  # a sort, which needs no trip to the host
            columns, order = self.indices.sort(stable=True)
            bounds = torch.arange(self.shape[1] + 1, dtype=columns.dtype, device=columns.device)
            starts = torch.searchsorted(columns, bounds)
            return starts.to(columns.dtype), self.rows[order].to(columns.dtype), order
        indptr, indices = self.indptr.cpu().numpy(), self.indices.cpu().numpy()
        positions = np.arange(len(indices), dtype=indices.dtype)
        flipped = sp.csr_array((positions, indices, indptr), self.shape).tocsc()
        place: dict[str, Any] = {"dtype": self.indices.dtype, "device": self.indices.device}
        return (
            torch.as_tensor(flipped.indptr, **place),
            torch.as_tensor(flipped.indices, **place),
            torch.as_tensor(flipped.data, **place),
        )

    @cached_property
    def _transpose(self) -> "Operator":
        indptr, indices, order = (self._pattern or self)._transposition
        result = Operator(indptr, indices, self.values.index_select(0, order), self.shape[::-1])
        result.lasting = self.lasting
        return result

    @property
    def T(self) -> "Operator":
        return self if self.symmetric else self._transpose

    @cached_property
    def tensor(self) -> Tensor:
        """The matrix as a torch CSR tensor. Keep it out of modules: it cannot be deep-copied."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            return torch.sparse_csr_tensor(
                *self.arrays, self.shape, device=self.values.device, check_invariants=False
            )

    def by_degree(self, square: bool) -> tuple[np.ndarray, ...]:
        """CSR arrays with rows (and, if ``square``, columns) by length, and each row's place."""
        if square not in self._sorted:
            matrix = self.to_scipy()
            order = np.argsort(np.diff(matrix.indptr), kind="stable")
            matrix = matrix[order][:, order] if square else matrix[order]
            matrix.sort_indices()
            whole = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint16)
            self._sorted[square] = (*whole, matrix.data, np.argsort(order))
        return self._sorted[square]

    def product(self, h: Tensor) -> Tensor:
        """The product, outside autograd."""
        if not fused(h):
            return self.tensor @ h
        h, out = h.contiguous(), scratch(h, self.shape[0], h.shape[1])
        # Tiles cost a copy in and out, and a sort once: worth it for long rows of a lasting matrix.
        long_rows = len(self.values) >= 8 * max(self.shape) > 0
        if long_rows and self.lasting and len(h) <= tiles.MAX_ROWS:
            tiles.product(*self.by_degree(square=False), h, out)
        else:
            sparse.step(*self.arrays, h, 1.0, h, 0.0, out)
        return out

    def check(self, h: Tensor) -> None:
        """Refuse what cannot be multiplied; the kernels check no bounds themselves."""
        if h.ndim != 2 or h.shape[0] != self.shape[1] or h.dtype != self.values.dtype:
            raise ValueError(
                f"cannot multiply a {self.shape} operator of {self.values.dtype} "
                f"by a {tuple(h.shape)} tensor of {h.dtype}"
            )

    def __matmul__(self, h: Tensor) -> Tensor:
        self.check(h)
        return self.tensor @ h if in_reference() else _Product.apply(h, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, operator: Operator) -> Tensor:
        ctx.operator = operator
        return operator.product(h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        operator = ctx.operator
        if operator.lasting or operator._pattern or not fused(grad) or torch.is_grad_enabled():
            return operator.T @ grad, None
        out = scratch(grad, operator.shape[1], grad.shape[1]).zero_()
        sparse.scatter(*(x.numpy() for x in (*operator.arrays, grad.contiguous(), out)))
        return out, None


def inverse(values: np.ndarray) -> np.ndarray:
    """1 / values, with 0 where a value is 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def normalise_rows(matrix: Any) -> sp.csr_array:
    """Divide each row by the sum of its magnitudes. Empty rows stay empty."""
    return sp.csr_array(sp.diags_array(inverse(abs(matrix).sum(axis=1))) @ matrix)


def normalise_symmetric(matrix: Any) -> sp.csr_array:
    """D^(-1/2) M D^(-1/2), with D the row sums."""
    factors = inverse(np.sqrt(matrix.sum(axis=1)))
    if is_large(matrix.shape[0]):
        matrix, factors = sp.csr_array(matrix), factors.astype(np.float32)
        values = factors[matrix.indices] * matrix.data
        values *= factors.repeat(np.diff(matrix.indptr))
        return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    scale = sp.diags_array(factors)
    return sp.csr_array(scale @ matrix @ scale)
