"""What a selection rule may look at, and the keeping of the best epoch."""

from typing import Any

import torch
from torch import Tensor, nn

from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.split import InPlay, in_play
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import Method, Role
from cp_plugins.registry.config import NO_VALIDATION


class Evidence:
    """A model at one epoch. Outputs are computed when first asked for, and only once."""

    def __init__(
        self,
        model: Method,
        graphs: dict[Role, Graph],
        held_out: Tensor,
        held_out_labels: Tensor,
        epoch: int,
        head: Head | None = None,
        target_rows: InPlay | None = None,
    ) -> None:
        self.target_rows = target_rows
        """On one graph, the target's rows. Logits and embeddings have all of the graph's."""
        self.head = head or Head()
        self._model, self._graphs = model, graphs
        self._logits: dict[Role, Tensor] = {}
        self._embeddings: dict[Role, Tensor] = {}
        self.held_out, self.held_out_labels = held_out, held_out_labels
        """The source's validation nodes, and their labels."""
        self.epoch = epoch

    def of_target(self, values: Tensor) -> Tensor:
        """From a row for each of its graph's, the target's own."""
        return in_play(self.target_rows, values)

    def graph(self, domain: Role) -> Graph:
        if domain not in self._graphs:
            raise ConfigError("this selection rule needs a target graph")
        return self._graphs[domain]

    @torch.no_grad()
    def logits(self, domain: Role) -> Tensor:
        if domain not in self._logits:
            self._logits[domain] = self._model.eval().logits(self.graph(domain), domain)
        return self._logits[domain]

    @torch.no_grad()
    def embedding(self, domain: Role) -> Tensor:
        if domain not in self._embeddings:
            output = self._model.eval()(self.graph(domain), domain)
            self._embeddings[domain] = output.embedding
            self._logits.setdefault(domain, output.logits)
        return self._embeddings[domain]

    def correct(self) -> Tensor:
        """1 for each validation node that is classified correctly, else 0."""
        if not len(self.held_out):
            raise ConfigError(f"this selection rule {NO_VALIDATION}")
        return self.head.correct(self.logits("source")[self.held_out], self.held_out_labels)


class BestState:
    """The weights with the highest score so far, the later on a tie. Stays on the device."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._model = model
        # Extra state is settled before training, and may live on the host.
        tensors = model.state_dict().items()
        self._state = {k: value.clone() for k, value in tensors if not k.endswith("_extra_state")}
        self.score = torch.full((), -torch.inf, device=device)
        self.epoch = torch.zeros((), dtype=torch.long, device=device)

    @property
    def kept(self) -> Any:
        return self._state, self.score, self.epoch

    @kept.setter
    def kept(self, values: Any) -> None:
        self._state, self.score, self.epoch = values

    def offer(self, score: Tensor, epoch: int) -> None:
        better = score >= self.score
        self.score = torch.where(better, score, self.score)
        self.epoch = self.epoch.masked_fill(better, epoch)
        current = self._model.state_dict()
        for key, kept in self._state.items():
            torch.where(better, current[key], kept, out=kept)

    def restore(self) -> None:
        self._model.load_state_dict(self._model.state_dict() | self._state)
