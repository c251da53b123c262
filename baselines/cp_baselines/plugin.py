"""Registers the baselines. baselines/README.md gives the reason for each default that is ours."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from cp_plugins.registry.builtin import source_free
from cp_plugins.registry.hooks import hookimpl
from cp_plugins.registry.params import GRAPH
from cp_plugins.registry.specs import MethodSpec, Param, Range, Value

_HOME = "cp_baselines.methods"
_OWN_PROPAGATION = "it is defined by its own message passing. Use the plain method with a backbone"
_NOTHING_TO_TRAIN = "its embeddings come from random walks, not from a trainable encoder"
_NO_NETWORK = "it is not a neural network"
_OWN_STEPS = "it has training steps of its own, on one class for each node"
_ENTROPY_TERM = "its loss has the entropy of the target's classes"
_CLASSIFIER = "it is a classifier"
_EMBEDDING = Param("embedding", 16, "width of the final embedding", low=1)
_COUNTS = ("normalised", "raw", "log", "binary")
_WALKS = (
    Param("walks", 10, "walks from each node", low=1),
    Param("length", 20, "nodes in a walk", low=2),
    Param("window", 5, "furthest context node", low=1),
    Param("negatives", 1, "negative samples per pair", low=1),
)
# With Adam's usual momentum and a constant rate, the two players of an adversarial loss chase
# each other, and the target's accuracy swings by tens of points while the source's stays level.
_DAMPED: dict[str, Value] = {"lr": 0.01, "momentum": 0.5, "lr_schedule": "cosine", "burn_in": 0.7}
_CAPPED: dict[str, Value] = {
    **_DAMPED,
    "warmup": 0,
    "adversarial.weight": 1,
    "adversarial.schedule": "capped",
    "adversarial.dropout": 0.1,
}
_LINEAR_DISCRIMINATOR: dict[str, Value] = {
    "warmup": 0,
    "adversarial.layers": 0,
    "adversarial.pooled": True,
}


def _weight(name: str, default: float, term: str) -> Param:
    search = Range(default / 10, default * 10, log=True)
    return Param(f"{name}_weight", default, f"weight of {term}", low=0, search=search)


def _layers(default: int) -> Param:
    return Param("layers", default, "convolutions", low=1, search=(2, 3, 4, 5))


def _asymmetric() -> tuple[Param, ...]:
    return (
        Param("layers", 1, "propagating layers", low=1),
        Param("dense_layers", 0, "layers before them that do not propagate", low=0),
        Param("source_steps", 0, "steps per layer on the source", low=0),
        Param(
            "target_steps",
            0,
            "the same on the target; 0 takes as many as are safe, up to 10",
            low=0,
            search=(0, 1, 2, 5, 20, 30),
        ),
    )


def _walk_embedding(name: str, summary: str, *params: Param) -> MethodSpec:
    return MethodSpec(
        name,
        f"{_HOME}.walk_embedding:WalkEmbedding",
        summary,
        (*_WALKS, *params),
        no_backbone=_NOTHING_TO_TRAIN,
        no_align=_NOTHING_TO_TRAIN,
        no_batches=_NOTHING_TO_TRAIN,
        no_head="its embeddings of two graphs have nothing in common",
        unused=("dropout",),
        defaults={"lr": 0.02},
    )


def _source_only(name: str, defaults: dict[str, Value], *params: Param) -> MethodSpec:
    return MethodSpec(
        name.lower(),
        f"{_HOME}.source_only:{name}",
        f"Two-layer {name}, trained on the source alone",
        params,
        no_backbone=_OWN_PROPAGATION,
        defaults={"lr": 0.01, "weight_decay": 5e-3, "dropout": 0.5, "eval_every": 2, **defaults},
        arrays=14,
    )


def _simple(name: str, summary: str, *params: Param) -> MethodSpec:
    return MethodSpec(
        name,
        f"cp_plugins.methods.single:{name}",
        f"{summary} on own features, the neighbours' means and the degree",
        params,
        no_backbone=_NO_NETWORK,
        no_align=_NO_NETWORK,
        defaults={"features": "tamed", "epochs": 1, "refit": 1.0},
        no_batches=_NO_NETWORK,
        unused=("lr", "weight_decay", "hidden", "dropout"),
        arrays=1,
        own_head=True,
        directed=True,
        no_numbers=_CLASSIFIER,
    )


def _only_for(items: str, name: str, factory: str, summary: str, *params: Param) -> MethodSpec:
    reason = {"graphs": "it needs the head graph", "pairs": "it needs the head link"}[items]
    changes: dict[str, Any] = {"factory": factory, "summary": summary, "no_head": reason}
    return replace(_simple(name, "", *params), items=(items,), **changes)


def _source_free(
    name: str, summary: str, base: str, defaults: dict[str, Value], *params: Param
) -> MethodSpec:
    own = "it keeps the propagation of the model that it adapts"
    return source_free(
        name.lower(),
        f"{_HOME}.{name.lower()}:{name}",
        f"Without the source: {summary}",
        base,
        params,
        no_backbone=own,
        no_align="it has no source to align with",
        defaults={"burn_in": 1.0, "weight_decay": 0.0, **defaults},
    )


_ENTROPY = _weight("entropy", 0.01, "the target's entropy")

METHODS = [
    _simple(
        "logistic", "Logistic regression", Param("neighbours", True, "false ignores the edges")
    ),
    _simple(
        "trees",
        "Boosted trees",
        Param("rounds", 100, "boosting rounds", low=1, search=Range(25, 400, log=True)),
        Param("leaves", 16, "leaves of a tree", low=2, search=(4, 8, 16, 32)),
    ),
    replace(
        _simple(
            "lightgbm",
            "",
            Param("rounds", 600, "the most boosting rounds", low=1),
            Param("leaves", 31, "leaves of a tree", low=2, search=(7, 15, 31, 63)),
            Param("rate", 0.05, "learning rate", low=1e-4, search=Range(0.02, 0.2, log=True)),
            Param("reweight", 0.5, "1 weights all classes equally; 0 by size", low=0, high=1),
        ),
        factory=f"{_HOME}.boosting:build",
        summary="LightGBM on own columns, neighbours' means, degrees and the labels nearby",
        no_numbers="",
    ),
    replace(
        _simple("ridge", ""),
        summary="Ridge regression on own features",
        no_numbers="",
        only_numbers=True,
    ),
    replace(
        _simple(
            "label-propagation",
            "",
            Param("alpha", 0.1, "teleport probability", low=0, high=1, search=(0.01, 0.1, 0.5)),
            Param("steps", 30, "propagation steps", low=1),
        ),
        factory=f"{_HOME}.label_propagation:build",
        summary="Known labels, or a regression's answers on a separate target, propagated",
        no_head="it spreads one class for each node or edge",
        items=("nodes", "edges"),
    ),
    _walk_embedding("deepwalk", "Skip-gram on uniform walks, then logistic regression"),
    _walk_embedding(
        "node2vec",
        "Skip-gram on biased walks, then logistic regression",
        Param("p", 1.0, "return parameter", low=0.01, high=100, search=(0.25, 0.5, 1.0, 2.0, 4.0)),
        Param("q", 0.5, "in-out parameter", low=0.01, high=100, search=(0.25, 0.5, 1.0, 2.0, 4.0)),
    ),
    _source_only(
        "GCN",
        {
            "epochs": 60,
            "lr": 0.02,
            "lr_schedule": "cosine",
            "burn_in": 0.8,
            "weight_decay": 0.01,
            "dropout": 0.1,
        },
    ),
    _source_only("GAT", {"hidden": 64}, Param("heads", 8, "attention heads", low=1)),
    _source_only("GIN", {"weight_decay": 5e-4}),
    _source_only("GPRGNN", {"epochs": 60, "hidden": 32}),
    MethodSpec(
        "udagcn",
        f"{_HOME}.udagcn:UDAGCN",
        "Local and PPMI convolutions, attention, a domain classifier and target entropy",
        (_layers(2), _EMBEDDING, _ENTROPY),
        align=("adversarial",),
        defaults={"dropout": 0.1, "weight_decay": 3e-3},
        align_defaults={"adversarial": {**_CAPPED, "adversarial.rate": 5}},
        backbone_defaults={"defaults": GRAPH},
        shallow_defaults={"own_channels": 0.5},
        no_numbers=_ENTROPY_TERM,
        arrays=12,
    ),
    MethodSpec(
        "acdne",
        f"{_HOME}.acdne:ACDNE",
        "MLPs on own and neighbours' features, a pairwise term and a domain classifier",
        (
            Param("embedding", 128, "width of the final embedding", low=1),
            Param("batch", 400, "nodes from each graph in a step", low=2),
            _weight("pair", 0.03, "the pairwise term"),
        ),
        align=("adversarial",),
        defaults={
            "epochs": 20,
            "optimiser": "sgd",
            "lr": 0.3,
            "momentum": 0.5,
            "lr_schedule": "cosine",
            "weight_decay": 2e-3,
            "dropout": 0.5,
            "eval_every": 2,
            "burn_in": 0.9,
        },
        align_defaults={
            "adversarial": {
                "warmup": 0,
                "adversarial.weight": 2,
                "adversarial.units": 128,
                "adversarial.rate": 3,
                "adversarial.layers": 2,
                "adversarial.pooled": True,
            }
        },
        backbone_defaults={
            "defaults": GRAPH,
            "hidden": 64,
            "embedding": 64,
            "optimiser": "adam",
            "lr": 2e-3,
            "pair_weight": 0.05,
        },
        # Smoothed signals are faint, and these two terms would flatten them before they are learnt.
        shallow_defaults={"pair_weight": 0.01, "xi": 0.2},
        no_head=_OWN_STEPS,
        arrays=20,
    ),
    MethodSpec(
        "asn",
        f"{_HOME}.asn:ASN",
        "Shared and private variational encoders with a domain classifier",
        (
            _EMBEDDING,
            _weight("reconstruction", 0.1, "reconstruction and KL"),
            _weight("difference", 1e-6, "the overlap of private and shared codes"),
            _ENTROPY,
            Param("pairs", 10000, "edges, and random pairs, sampled for reconstruction", low=1),
        ),
        align=("adversarial",),
        defaults={"dropout": 0.5, "lr": 0.01, "weight_decay": 3e-3},
        align_defaults={"adversarial": {**_CAPPED, "adversarial.units": 10}},
        no_numbers=_ENTROPY_TERM,
        arrays=24,
    ),
    MethodSpec(
        "adagcn",
        f"{_HOME}.adagcn:AdaGCN",
        "Graph convolutions against a Wasserstein critic",
        (
            Param("middle", 100, "width of the second layer; 0 leaves it out", low=0),
            _EMBEDDING,
            Param("form", "improved", "where the layers propagate", choices=("improved", "plain")),
            Param(
                "hops", 10, "steps in the improved form's first layer", low=1, search=(1, 2, 5, 10)
            ),
        ),
        align=("wasserstein",),
        defaults={"dropout": 0.3},
        align_defaults={
            "wasserstein": {**_DAMPED, "wasserstein.weight": 0.1, "wasserstein.critic_steps": 10}
        },
        arrays=12,
    ),
    MethodSpec(
        "grade",
        f"{_HOME}.grade:GRADE",
        "A domain classifier on the outputs of all layers",
        (_layers(3),),
        align=("adversarial",),
        defaults={"dropout": 0.2, "lr": 3e-3, "weight_decay": 0.01, "epochs": 60},
        align_defaults={"adversarial": {**_LINEAR_DISCRIMINATOR, "adversarial.weight": 0.01}},
        arrays=20,
    ),
    MethodSpec(
        "specreg",
        f"{_HOME}.specreg:SpecReg",
        "UDAGCN's network with a Wasserstein critic and spectral penalties",
        (
            _layers(2),
            _EMBEDDING,
            _weight("entropy", 0.05, "the target's entropy"),
            Param("vectors", 1000, "size of the spectral basis", low=2),
            _weight("smooth", 0.01, "spectral smoothness"),
            Param("smooth_threshold", 0.01, "jumps below it are free", low=0),
            _weight("response", 0.01, "the maximum frequency response"),
            Param("response_threshold", 0.01, "responses below it are free", low=0),
        ),
        align=("wasserstein",),
        defaults={"hidden": 64, "dropout": 0.1, "weight_decay": 2e-3},
        align_defaults={
            "wasserstein": {
                **_DAMPED,
                "lr": 5e-3,
                "burn_in": 0.9,
                "wasserstein.weight": 0.3,
                "wasserstein.units": 32,
                "wasserstein.critic_steps": 10,
                "wasserstein.critic_lr": 0.02,
                "wasserstein.penalty": 1,
            }
        },
        no_numbers=_ENTROPY_TERM,
        arrays=28,
    ),
    MethodSpec(
        "a2gnn",
        f"{_HOME}.a2gnn:A2GNN",
        "No propagation on the source and deep propagation on the target",
        _asymmetric(),
        align=("mmd",),
        defaults={"lr": 0.01, "weight_decay": 2e-3, "burn_in": 0.5},
        backbone_defaults={"defaults": GRAPH, "gamma_rate": 0.0},
        align_defaults={
            "mmd": {"xi": 2},
            "adversarial": {
                **_LINEAR_DISCRIMINATOR,
                "adversarial.weight": 0.001,
                "dense_layers": 1,
                "dropout": 0.1,
                "optimiser": "sgd",
                "lr": 0.1,
                "weight_decay": 1e-3,
            },
        },
    ),
    MethodSpec(
        "tdss",
        f"{_HOME}.a2gnn:TDSS",
        "A2GNN's encoder with smoothing along random walks on the target",
        (
            *_asymmetric(),
            replace(
                _weight("smooth", 2e-4, "the smoothing term, a sum over nodes"),
                search=Range(1e-7, 2e-3, log=True),
            ),
            Param("walks", 4, "walks from each node", low=1),
            Param("length", 4, "nodes in a walk, the start included", low=2),
        ),
        align=("mmd",),
        defaults={"lr": 0.01, "weight_decay": 5e-3, "burn_in": 0.5},
        align_defaults={"mmd": {"xi": 2}},
        arrays=9,
    ),
    MethodSpec(
        "dgsda",
        f"{_HOME}.dgsda:DGSDA",
        "Aligned attributes, and a learned Bernstein filter for each domain",
        (
            Param("order", 8, "degree of the filters", low=1, high=20),
            _weight("filter", 0.05, "the gap between the two filters"),
            _weight("entropy", 0.05, "the target's class-weighted entropy"),
        ),
        align=("mmd",),
        defaults={"lr": 0.01, "weight_decay": 0.01, "dropout": 0.3, "epochs": 100, "burn_in": 0.5},
        align_defaults={"mmd": {"xi": 0.5, "warmup": 0}},
        no_numbers=_ENTROPY_TERM,
        arrays=12,
    ),
    MethodSpec(
        "pair-align",
        f"{_HOME}.pair_align:PairAlign",
        "GraphSAGE, with the source's labels and messages weighted to the target's mix",
        (
            _layers(2),
            Param("every", 10, "epochs between estimates of the weights", low=1),
            Param("label_penalty", 0.005, "pull of the labels' weights to 1", low=0),
            Param(
                "edge_penalty",
                1.0,
                "the same for messages",
                low=0,
                search=Range(1e-3, 10, log=True),
            ),
        ),
        no_backbone=_OWN_PROPAGATION,
        no_head=_OWN_STEPS,
        no_batches="it weights the messages of one fixed graph",
        defaults={"lr": 0.01, "weight_decay": 5e-3, "hidden": 64, "dropout": 0.2, "burn_in": 0.5},
        arrays=14,
    ),
    _source_free(
        "SOGA",
        "infomax, and agreement along edges and between like roles",
        "gcn",
        {"lr": 4e-3, "epochs": 60},
        Param("negatives", 5, "for each pair", low=1),
        _weight("role", 1.0, "the pairs in like roles"),
    ),
    _source_free(
        "GraphCTA",
        "a GCN, its features and its edges, adapted in turn",
        "gcn",
        {"lr": 1e-3, "epochs": 30},
        Param("budget", 0.2, "share of the edges that may be deleted", low=0, high=1),
        Param(
            "graph_lr", 1e-3, "learning rate of the graph", low=0, search=Range(1e-4, 0.1, log=True)
        ),
    ),
    _source_free(
        "GraphATA",
        "each node's own mixture of several GCNs",
        "gcn",
        {"lr": 1e-3, "epochs": 100, "weight_decay": 1e-3},
        Param("neighbours", 40, "nearest nodes that vote on a label", low=1),
        Param("refresh", 20, "epochs between searches for them", low=1),
    ),
    replace(
        _source_free(
            "Matcha",
            "GPRGNN's hop weights, for compact classes",
            "gprgnn",
            {"optimiser": "sgd", "momentum": 0.0, "lr": 1.0, "epochs": 50},
        ),
        unused=("hidden", "dropout", "weight_decay"),  # hop weights never decay
    ),
    _only_for(
        "graphs",
        "wl",
        "cp_plugins.methods.single:weisfeiler_lehman",
        "Logistic regression on Weisfeiler-Lehman subtree counts",
        Param("rounds", 2, "refinements of the nodes' types", low=0, search=(1, 2, 3, 4)),
        Param("counts", "normalised", "their scale", choices=_COUNTS, search=_COUNTS),
    ),
    _only_for("pairs", "adamic-adar", f"{_HOME}.link_scores:adamic_adar", "Shared neighbours"),
    _only_for("pairs", "cosine", f"{_HOME}.link_scores:cosine", "The cosine of the ends' features"),
]


_ON_SOURCE = {"source": True}
PYGDA: dict[str, dict[str, bool] | None] = {
    **dict.fromkeys(
        ("A2GNN", "AdaGCN", "DGSDA", "GRADE", "SpecReg", "TDSS", "UDAGCN", "SAGDA"), _ON_SOURCE
    ),
    **{name: {} for name in ("ASN", "GNN")},
    **dict.fromkeys(
        (
            "ACDNE",
            "DMGNN",
            "CWGCN",
            "DANE",
            "DGDA",
            "GraphCTA",
            "GTrans",
            "JHGDA",
            "KBL",
            "PairAlign",
            "SEPA",
            "SOGA",
            "StruRW",
        )
    ),
}
"""PyGDA's node-level models, each with the keywords that make ``predict`` answer for the source.
With None it cannot, or cannot skip held-out labels, so nothing is held out."""


def _foreign(name: str, parts: Any, **params: Any) -> Any:
    from cp_baselines.pygda.foreign import Foreign

    return Foreign(parts, name, PYGDA[name], **params)


def _bridged(name: str) -> MethodSpec:
    closed = "it is PyGDA's own code, which has no place for one"
    held_out: dict[str, Value] = {"validation": 0} if PYGDA[name] is None else {}
    return MethodSpec(
        f"pygda:{name}",
        partial(_foreign, name),
        f"PyGDA's {name}; always its last epoch",
        (Param("num_layers", 3 if name == "ASN" else 2, "layers", low=1),),
        no_backbone=closed,
        no_align=closed,
        no_known="it is PyGDA's own code, which has no place for them",
        no_sources="it is PyGDA's own code, which has no place for more",
        no_split="it is PyGDA's own code, which takes two whole graphs",
        no_batches="it is PyGDA's own code, with its own loop",
        no_head="PyGDA's own models run here only on nodes",
        defaults={"epochs": 200, "eval_every": 10**6, "lr": 4e-3, **held_out},
    )


@hookimpl
def cp_methods() -> list[MethodSpec]:
    bridged = [_bridged(name) for name in PYGDA] if find_spec("pygda") else []
    return METHODS + bridged
