"""A class for each of our models, with the constructor and the methods of PyGDA's."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import LabelledGraph
from cp_plugins.training.preparing import make_head
from cp_plugins.training.trainer import Epoch

_CHOICES = ("method", "backbone", "cascade", "align", "transform", "select", "seed", "plugins")
_INERT = ("act", "num_neigh", "batch_size", "ppmi", "reg_mode", "step")
_UNUSED_LOGIT = -1e9


class Model:
    """The paper's model, by default APPNP with CP and MMD. ``num_layers`` is its K."""

    choices: ClassVar[dict[str, Any]] = {}
    renamed: ClassVar[dict[str, str]] = {"num_layers": "steps", "weight": "xi"}
    """PyGDA's keywords and cpgda's parameters for them."""

    def __init__(
        self,
        in_dim: int,
        hid_dim: int,
        num_classes: int,
        num_layers: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        lr: float | None = None,
        epoch: int | None = None,
        device: str | torch.device = "auto",
        verbose: int = 2,
        **others: Any,
    ) -> None:
        if (mode := others.pop("mode", None) or "node") not in ("node", "graph"):
            raise ConfigError(f"mode must be 'node' or 'graph', not {mode!r}")
        if mode == "graph" and others.get("batch_size"):
            others["graph.batch"] = others.pop("batch_size")
        self.in_dim, self.num_classes, self.verbose = in_dim, num_classes, verbose
        choices = self.choices | self._variant(others)
        choices |= {key: others.pop(key) for key in _CHOICES if key in others}
        # PyGDA's scripts repeat a fit and expect each to differ, unless torch is seeded.
        choices.setdefault("seed", int(torch.randint(2**31, (), device="cpu")))
        self.adapter = GraphAdapter(**choices, device=str(device), head=mode)
        given = {"hidden": hid_dim, "dropout": dropout, "weight_decay": weight_decay, "lr": lr}
        given |= {"epochs": epoch, "num_layers": num_layers, **others}
        self.adapter.set_params(params=self._translate(given))
        self.adapter.recipe()

    def _variant(self, others: dict[str, Any]) -> dict[str, Any]:
        """Take the keywords that choose a plugin out of ``others``."""
        return {}

    def _translate(self, given: dict[str, Any]) -> dict[str, Any]:
        recipe, params, ignored = self.adapter.recipe(), {}, []
        for name, value in given.items():
            if value is None:
                continue
            try:
                params[recipe.key(self.renamed.get(name, name))] = value
            except ConfigError:
                if name not in _INERT:
                    ignored.append(name)
        if ignored:
            warnings.warn(
                f"{type(self).__name__} has no counterpart of {', '.join(ignored)}, and ignores it",
                stacklevel=3,
            )
        return params

    def _log(self, epoch: Epoch) -> None:
        print(f"Epoch {epoch.number:04d}: loss {sum(map(float, epoch.losses.values())):.4f}")

    def fit(self, source: Any, target: Any = None) -> Self:
        """The target's labels are not read."""
        graph, classes, places = make_head(self.adapter.recipe()).parse(source, "source")
        if classes.dtype.kind == "U":
            raise InputError("source: y must hold class numbers, not text")
        labels = np.append(classes, -1)[places]
        source = LabelledGraph(graph, labels, getattr(source, "train_mask", None))
        if graph.num_features != self.in_dim:
            raise InputError(f"in_dim is {self.in_dim}, but the source has {graph.num_features}")
        if labels.max() >= self.num_classes:
            raise InputError(f"num_classes is {self.num_classes}, but the source has higher labels")
        self.adapter.fit(source, target, [self._log] if self.verbose else [])
        return self

    def predict(self, data: Any, source: bool = False) -> tuple[Tensor, Tensor | None]:
        """The logits for this very graph, and its own ``y`` for scoring."""
        known = self.adapter.decision_function(data, "source" if source else "target")
        logits = torch.full((len(known), self.num_classes), _UNUSED_LOGIT, device="cpu")
        logits[:, torch.from_numpy(self.adapter.classes_)] = torch.from_numpy(known)
        labels = getattr(data, "y", None)
        if self.adapter.head == "graph" and getattr(data[0], "y", None) is not None:
            labels = torch.cat([torch.as_tensor(graph.y).reshape(1) for graph in data])
        return logits.to(labels.device) if isinstance(labels, Tensor) else logits, labels


class APPNPCP(Model):
    choices: ClassVar = {"backbone": "appnp"}


class GPRGNNCP(Model):
    choices: ClassVar = {"backbone": "gprgnn"}


class ElasticGNNCP(Model):
    choices: ClassVar = {"backbone": "elastic"}


class GNN(Model):
    renamed: ClassVar = {}

    def _variant(self, others: dict[str, Any]) -> dict[str, Any]:
        return {"method": others.pop("gnn", "gcn")}


class UDAGCN(Model):
    choices: ClassVar = {"method": "udagcn"}
    renamed: ClassVar = {"num_layers": "layers", "adv_dim": "units"}


class SpecReg(Model):
    choices: ClassVar = {"method": "specreg"}
    renamed: ClassVar = {
        "num_layers": "layers",
        "adv_dim": "units",
        "gamma_adv": "weight",
        "gamma_smooth": "smooth_weight",
        "gamma_mfr": "response_weight",
    }


class ACDNE(Model):
    choices: ClassVar = {"method": "acdne"}
    renamed: ClassVar = {"n_emb": "embedding"}

    def _translate(self, given: dict[str, Any]) -> dict[str, Any]:
        """A script's ``lr`` is meant for Adam, and is far too low for our default, SGD."""
        meant = {} if given["lr"] is None else {"optimiser": "adam"}
        return super()._translate(meant | given)


class ASN(Model):
    choices: ClassVar = {"method": "asn"}
    renamed: ClassVar = {
        "hid_dim_vae": "embedding",
        "lambda_r": "reconstruction_weight",
        "lambda_d": "weight",
        "lambda_f": "difference_weight",
        "adv_dim": "units",
    }


class AdaGCN(Model):
    choices: ClassVar = {"method": "adagcn"}
    renamed: ClassVar = {"adv_dim": "units", "gp_weight": "penalty", "domain_weight": "weight"}


class GRADE(Model):
    choices: ClassVar = {"method": "grade"}
    renamed: ClassVar = {"num_layers": "layers"}

    def _variant(self, others: dict[str, Any]) -> dict[str, Any]:
        return {"align": "mmd"} if others.pop("disc", None) == "MMD" else {}


class A2GNN(Model):
    choices: ClassVar = {"method": "a2gnn"}
    renamed: ClassVar = {
        "num_layers": "layers",
        "s_pnums": "source_steps",
        "t_pnums": "target_steps",
    }

    def _variant(self, others: dict[str, Any]) -> dict[str, Any]:
        if "weight" in others:  # PyGDA's is the whole weight
            others["xi"] = 1
        return {"align": "adversarial"} if others.pop("adv", False) else {}


class TDSS(A2GNN):
    choices: ClassVar = {"method": "tdss"}
    renamed: ClassVar = A2GNN.renamed | {"alpha": "xi", "beta": "smooth_weight", "rw_len": "length"}


class DGSDA(Model):
    choices: ClassVar = {"method": "dgsda"}
    renamed: ClassVar = {
        "K": "order",
        "alpha": "filter_weight",
        "beta": "xi",
        "gamma": "entropy_weight",
    }
