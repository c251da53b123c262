"""Running memories of a target's embeddings and predictions, and their nearest rows."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from cp_plugins.errors import ConfigError
from cp_plugins.methods.base import Parts

_ENTRIES, _SEARCHED = 2**22, 20_000


class Bank:
    """Each update keeps a tenth of the old. Predictions are sharpened to q² / Σ_nodes q²."""

    def __init__(self, embedding: Tensor, logits: Tensor) -> None:
        self.z, self.q = self._entries(embedding, logits)

    @staticmethod
    def _entries(embedding: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        squared = logits.detach().softmax(1).square()
        return embedding.detach(), squared / squared.sum(0).clamp(min=1e-12)

    def update(self, embedding: Tensor, logits: Tensor) -> None:
        z, q = self._entries(embedding, logits)
        self.z, self.q = self.z.lerp(z, 0.9), self.q.lerp(q, 0.9)

    def nearest(self, embedding: Tensor, count: int) -> Tensor:
        """By cosine, a node's own row apart. A large bank is searched at evenly spaced rows."""
        own = torch.arange(len(self.z), device=self.z.device)
        rows = own[:: 1 + len(own) // _SEARCHED]
        bank, size, found = normalize(self.z[rows]).T, max(_ENTRIES // len(rows), 1), []
        for nodes, z in zip(
            own.split(size), normalize(embedding.detach()).split(size), strict=True
        ):
            alike = (z @ bank).masked_fill(nodes[:, None] == rows, -2)
            found.append(rows[alike.topk(min(count, len(rows)), dim=1).indices])
        return torch.cat(found)


def refuse_unless(parts: Parts, fits: bool, what: str) -> None:
    if not fits:
        given = " and ".join(parent.name for parent in parts.parents)
        raise ConfigError(f"{parts.recipe.method.name} adapts {what}, not {given}")
