"""Runs PyGDA's own models as methods, without showing them true target labels.

They train in their own loops, and most answer ``predict`` with the graph they were trained on,
whatever they are given. So the answers for the two training graphs are taken once and stored,
and every other graph is refused.
"""

import copy
import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_baselines.methods.specreg import spectral_basis
from cp_plugins.errors import ConfigError, CpgdaError
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms

NOISE_SEED = 0
_IGNORED_LABEL = -100  # torch's losses skip it


def pygda_model(name: str, features: int, classes: int, hidden: int, **keywords: Any) -> Any:
    try:
        import pygda.models
    except (ImportError, OSError) as error:
        raise ConfigError(f"PyGDA cannot be imported: {error}") from None
    factory = getattr(pygda.models, name)
    if "hid_dim_vae" in inspect.signature(factory).parameters:
        keywords["hid_dim_vae"] = hidden
    return factory(in_dim=features, hid_dim=hidden, num_classes=classes, verbose=0, **keywords)


@contextmanager
def _global_seeds(seed: int) -> Iterator[None]:
    """PyGDA also draws from Python's and NumPy's global generators."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _digest(graph: Graph) -> Tensor:
    return torch.tensor(graph.digest.tolist(), dtype=torch.uint8, device="cpu")


class Foreign(Method):
    """``source_call`` holds the keywords that make ``predict`` answer for the source, if any do."""

    def __init__(
        self, parts: Parts, name: str, source_call: dict[str, Any] | None, num_layers: int
    ) -> None:
        super().__init__(parts)
        self.parts, self.name, self.source_call = parts, name, source_call
        self.num_layers, self.align = num_layers, parts.alignments(parts.classes)
        self.scores_source = source_call is not None
        if not parts.adapts:
            raise ConfigError(f"PyGDA's {name} needs a target graph")
        if parts.recipe.values["optimiser"] != "adam":
            raise ConfigError(f"PyGDA's {name} takes only Adam")
        for domain in ("source", "target"):
            self.register_buffer(f"{domain}_logits", torch.empty(0, parts.classes))
            self.register_buffer(f"{domain}_digest", torch.zeros(32, dtype=torch.uint8))
        self.register_load_state_dict_pre_hook(_resize)

    def prepare(self, step: Step) -> None:
        assert step.target is not None
        parts, values, device = self.parts, self.parts.recipe.values, step.source.device
        labels = step.labels.cpu().numpy()
        if self.source_call is None and (labels < 0).any():
            raise ConfigError(
                f"PyGDA's {self.name} needs a label for every source node, so validation must be 0"
            )
        # Several models need some target labels to exist. These are noise, and the same every time.
        noise = np.random.default_rng(NOISE_SEED).permutation(step.target.num_nodes) % parts.classes
        source = LabelledGraph(step.source, np.where(labels < 0, _IGNORED_LABEL, labels)).to_pyg()
        target = LabelledGraph(step.target, noise).to_pyg()
        if source.edge_weight is not None or target.edge_weight is not None:
            raise ConfigError(f"PyGDA's {self.name} would ignore the edge weights")
        for data, graph in ((source, step.source), (target, step.target)):
            self._add_extras(data, graph)
        settings = {key: values[key] for key in ("dropout", "lr", "weight_decay")}
        settings |= {
            "epoch": values["epochs"],
            "num_layers": self.num_layers,
            "device": str(device),
        }
        with _global_seeds(parts.seed):
            model = pygda_model(self.name, parts.features, parts.classes, parts.hidden, **settings)
            source, target = source.to(device), target.to(device)
            try:
                model.fit(copy.copy(source), target)
                self._keep("target", step.target, target, model.predict(target))
                if self.source_call is not None:
                    self._keep(
                        "source", step.source, source, model.predict(source, **self.source_call)
                    )
            except CpgdaError:
                raise
            except Exception as error:
                raise CpgdaError(f"PyGDA's {self.name} failed: {error!r}") from error

    def _add_extras(self, data: Any, graph: Graph) -> None:
        """What PyGDA's datasets attach, and some of its models read."""
        if self.name == "SpecReg":
            data.eivec = torch.from_numpy(spectral_basis(graph, 1000))
        if self.name in ("KBL", "PairAlign"):
            tenth = torch.randperm(graph.num_nodes, device="cpu") % 10
            data.train_mask, data.val_mask, data.test_mask = tenth < 8, tenth == 8, tenth == 9

    def _keep(self, domain: Role, graph: Graph, data: Any, answer: tuple[Tensor, Tensor]) -> None:
        logits, labels = answer
        if logits.shape != (graph.num_nodes, self.parts.classes) or not torch.equal(labels, data.y):
            raise CpgdaError(f"PyGDA's {self.name} answered for other nodes than the {domain}'s")
        logits = logits.detach().float()
        if (logits >= 0).all() and torch.allclose(logits.sum(1), logits.new_ones(()), atol=1e-4):
            logits = logits.clamp(min=1e-30).log()  # some return probabilities
        setattr(self, f"{domain}_logits", logits)
        setattr(self, f"{domain}_digest", _digest(graph).to(logits.device))

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(())

    def forward(self, graph: Graph, domain: Role) -> Output:
        for side in dict.fromkeys((domain, "target", "source")):
            if torch.equal(self.get_buffer(f"{side}_digest").cpu(), _digest(graph)):
                logits = self.get_buffer(f"{side}_logits").clone()
                return Output(logits, logits)
        known = "two graphs" if self.source_call is not None else "target graph"
        raise ConfigError(
            f"PyGDA's {self.name} can answer only for the {known} it was trained with"
        )


def _resize(module: Foreign, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in ("source_logits", "target_logits"):
        setattr(module, name, module.get_buffer(name).new_empty(state[prefix + name].shape))
