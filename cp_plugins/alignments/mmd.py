"""Maximum mean discrepancy under a sum of five Gaussian kernels.

k(x, y) = Σ_j exp(-‖x - y‖² / (2^j b)) for j from -2 to 2. The bandwidth b is the mean squared
distance between pooled rows, and carries no gradient.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cp_plugins.alignments.base import Alignment, Context
from cp_plugins.kernels.runtime import in_reference, reference
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "mmd")

SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)
PUBLISHED_SAMPLES, PUBLISHED_DRAWS = 1000, 5
_BLOCK = {"cpu": 2**17}  # kernel entries at a time: what fits a CPU's cache, or keeps a GPU busy
_LARGE_BLOCK = 2**24


def standardise(z: Tensor) -> Tensor:
    """Centre the rows and divide by √b, after which the bandwidth is 1."""
    centred = z - z.detach().mean(0)
    bandwidth = 2 * centred.detach().square().sum() / max(len(z) - 1, 1)
    return centred * (bandwidth + 1e-12).rsqrt()


def kernel_form(z: Tensor, weights: Tensor) -> Tensor:
    """Σ_c w_cᵀ K w_c over the columns of the constant ``weights``, for K on the rows of ``z``."""
    z = standardise(z)
    if not in_reference():
        return _BlockedForm.apply(z, weights)
    lengths = z.square().sum(1)
    distances = (lengths[:, None] + lengths - 2 * z @ z.T).clamp(min=0)
    gram = torch.stack([torch.exp(-distances / scale) for scale in SCALES]).sum(0)
    return (weights * (gram @ weights)).sum()


class _BlockedForm(torch.autograd.Function):
    """The form and its gradient in one sweep over blocks of the upper triangle of K.

    One ``exp`` gives the widest kernel, and squaring gives each next one. With M = WWᵀ and
    S = M ∘ Σ_j k_j / 2^j, the gradient is 4 (S z - (S 1) ∘ z).
    """

    @staticmethod
    def forward(ctx: Any, z: Tensor, weights: Tensor) -> Tensor:
        lengths = z.square().sum(1)
        value, pull, mass = z.new_zeros(()), torch.zeros_like(z), torch.zeros_like(lengths)
        size = max(64, _BLOCK.get(z.device.type, _LARGE_BLOCK) // len(z))
        for start in range(0, len(z), size):
            rows, rest = slice(start, start + size), slice(start + size, None)
            term = torch.addmm(
                lengths[rows, None] + lengths[start:], z[rows], z[start:].T, alpha=-2
            )
            term.clamp_(min=0).mul_(-1 / SCALES[-1]).exp_()
            gram, slope = term.clone(), term / SCALES[-1]
            for scale in SCALES[-2::-1]:
                gram += term.square_()
                slope.add_(term, alpha=1 / scale)
            pairs = weights[rows] @ weights[start:].T
            gram *= pairs
            value += 2 * gram.sum() - gram[:, :size].sum()
            slope *= pairs
            pull[rows].addmm_(slope, z[start:])
            pull[rest].addmm_(slope[:, size:].T, z[rows])
            mass[rows] += slope.sum(1)
            mass[rest] += slope[:, size:].sum(0)
        ctx.save_for_backward(4 * (pull - mass[:, None] * z))
        return value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad * ctx.saved_tensors[0], None


def exact_mmd(source: Tensor, target: Tensor) -> Tensor:
    """mean k(s, s) + mean k(t, t) - 2 mean k(s, t), diagonals included."""
    m, n = len(source), len(target)
    signs = torch.cat([source.new_full((m, 1), 1 / m), target.new_full((n, 1), -1 / n)])
    return kernel_form(torch.cat([source, target]), signs)


def fourier_mmd(source: Tensor, target: Tensor, frequencies: int) -> Tensor:
    """An unbiased estimate of ``exact_mmd`` from random Fourier features, linear in the rows."""
    z = standardise(torch.cat([source, target]))
    shape = (z.shape[1], frequencies)
    waves = [z.new_empty(shape).normal_(std=(2 / scale) ** 0.5) for scale in SCALES]
    phases = z @ torch.cat(waves, dim=1)
    first, second = torch.cat([phases.cos(), phases.sin()], 1).split([len(source), len(target)])
    return (first.mean(0) - second.mean(0)).square().sum() / frequencies


class MMD(Alignment):
    """The squared maximum mean discrepancy between two sets of embeddings.

    Args:
        estimator: ``sampled`` is exact on each draw, ``published`` takes 5 draws of 1,000 rows, and
            ``fourier`` is linear in the rows.
        samples: The rows that a draw takes of each side.
        draws: How many are averaged.
        frequencies: For ``fourier``, the random frequencies of each kernel.
    """

    def __init__(
        self,
        estimator: str = _DEFAULT.estimator,
        samples: int = _DEFAULT.samples,
        draws: int = _DEFAULT.draws,
        frequencies: int = _DEFAULT.frequencies,
    ) -> None:
        super().__init__()
        self.estimator, self.frequencies = estimator, frequencies
        published = estimator == "published"
        self.samples = PUBLISHED_SAMPLES if published else samples
        self.draws = PUBLISHED_DRAWS if published else draws

    def _draws(self, h: Tensor) -> tuple[Tensor, ...]:
        if self.estimator != "published" and not 0 < self.samples < len(h):
            return (h,) * self.draws
        rows = torch.randint(len(h), (self.draws * self.samples,), device=h.device)
        return h.index_select(0, rows).chunk(self.draws)

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        """Outside a fit, which gives a context, it is plain torch, with gradients of any order."""
        if context is not None:
            return self._mean(source, target)
        dtype = torch.promote_types(source.dtype, torch.float32)
        with reference(), torch.autocast(source.device.type, enabled=False):
            return self._mean(source.to(dtype), target.to(dtype))

    def _mean(self, source: Tensor, target: Tensor) -> Tensor:
        values = [
            fourier_mmd(s, t, self.frequencies) if self.estimator == "fourier" else exact_mmd(s, t)
            for s, t in zip(self._draws(source), self._draws(target), strict=True)
        ]
        return torch.stack(values).mean()

    def memory(self, nodes: int, width: int) -> int:
        waves = 25 * self.frequencies if self.estimator == "fourier" else 0
        return self.draws * min(2 * self.samples or nodes, nodes) * (6 * width + waves)
