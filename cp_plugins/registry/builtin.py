"""The library's own plugins, declared through the same hooks as anyone else's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from cp_plugins.registry.hooks import hookimpl
from cp_plugins.registry.items import HEADS
from cp_plugins.registry.params import GRAPH
from cp_plugins.registry.specs import (
    ORACLE,
    AlignmentSpec,
    BackboneSpec,
    CandidateSpec,
    EncodingSpec,
    HeadSpec,
    MethodSpec,
    MetricSpec,
    Param,
    Range,
    RuleSpec,
    Spec,
    TransformSpec,
)

DEFAULT_RULE, DEFAULT_HEAD, DEFAULT_ADAPTER = "source-val", "node", "cp-free"
STUDY_RULE = "guarded-ami"
NUMBER_HEADS = {unit: heads["number"] for unit, heads in HEADS.items() if "number" in heads}
"""For each head with one class a row, the one with a number instead."""
BASE = ("base", "base_epochs")
MEAN = "mean"
_ONLY_AVERAGES = "it only averages models that are trained already"
_LAMBDAS = (3.0, 6.0, 9.0)

SHARES = Param("shares", "source", "the target's: source, estimate or CLASS=P,...")
GATE = Param("gate", 0.7, "source homophily that earns full strength; 0 is always", low=0)
_BALANCE = Param("balance", 0.0, "1 weights all classes equally; 0 by size", low=0, high=1)
_STEPS = Param("steps", 8, "propagation steps K in each pass", low=1)
_ALPHA = Param(
    "alpha",
    0.1,
    "teleport probability α",
    low=0,
    high=1,
    search=Range(0.03, 0.7, log=True),
    grid=(0.1, 0.2, 0.5),
)


def _lambda(name: str, default: float, role: str) -> Param:
    return Param(name, default, role, low=0, search=Range(0.3, 20.0, log=True), grid=_LAMBDAS)


def _samples(default: int) -> Param:
    return Param("samples", default, "rows drawn from each graph; 0 takes all", low=0)


def source_free(
    name: str, factory: str, summary: str, base: str, params: Sequence[Param] = (), **others: Any
) -> MethodSpec:
    """``base`` is the ``METHOD`` or ``METHOD:BACKBONE`` that ``fit`` first trains on a source."""
    first = (
        Param("base", base, "METHOD[:BACKBONE] to train on each source, unless models are given"),
        Param("base_epochs", 0, "its epochs; 0 takes its own", low=0),
    )
    only_nodes = "it adapts models that give each node one class"
    others |= {"unused": ("hidden", "dropout", *others.get("unused", ()))}  # its models' are fixed
    others |= {"no_head": only_nodes, "no_batches": "it keeps a state for each node of the target"}
    return MethodSpec(name, factory, summary, (*params, *first), source_free=True, **others)


_PLUS = MethodSpec(
    "cp-plus",
    "cp_plugins.methods.plus:Plus",
    "One recipe for any pair: shared features, adaptive depth, CP, MMD and infomax",
    (
        Param("rectified", 0.25, "share of the units with a ReLU", low=0, high=1),
        replace(_BALANCE, default=0.5),
        GATE,
        SHARES,
    ),
    cascade=2,
    backbone="adaptive",
    align=("mmd", "infomax"),
    defaults={
        "features": "shared",
        "hidden": 32,
        "epochs": 60,
        "lr": 0.02,
        "lr_schedule": "cosine",
        "weight_decay": 6e-3,
        "warmup": 15,
        "burn_in": 1.0,
        "mmd.weight": 0.25,
    },
)


@hookimpl
def cp_methods() -> list[MethodSpec]:
    return [
        MethodSpec(
            "plain",
            "cp_plugins.methods.plain:Plain",
            "The paper's model: linear encoder, unfolded backbone, linear head",
            (_BALANCE,),
            backbone="appnp",
            align=("mmd",),
            backbone_defaults={"defaults": GRAPH},
            shallow_defaults={
                "features": "structural",
                "hidden": 48,
                "epochs": 60,
                "lr": 0.02,
                "lr_schedule": "cosine",
                "weight_decay": 8e-3,
                "burn_in": 1.0,
                "balance": 0.5,
            },
        ),
        _PLUS,
        replace(
            _PLUS,
            name="auto",
            revision=1,
            factory="cp_plugins.methods.auto:Auto",
            params=(
                *_PLUS.params,
                Param("candidates", "", "more candidates or methods to pool"),
                Param("without", "", "candidates or stages to leave out"),
            ),
            own_head=True,
            directed=True,
            pools=True,
            one_graph_defaults={"xi": 0.0},  # its rows' features mean the same, and classes shift
            summary="cp-plus, logistic regressions and boosted trees, weighted by the evidence",
            defaults={
                **_PLUS.defaults,
                "features": "robust",
                "shares": "estimate",
                "refit": 0.15,
                "weight_decay": 4e-3,
            },
        ),
        source_free(
            DEFAULT_ADAPTER,
            "cp_plugins.methods.free.correction:Correction",
            "Without the source: CP on a saved model's scores, and infomax on a smooth correction",
            "cp-plus",
            (Param("gate", 0.5, "homophily below which it changes nothing", low=0),),
            backbone="appnp",
            align=("infomax",),
            defaults={
                "features": "basis",
                "epochs": 100,
                "lr": 0.03,
                "weight_decay": 6e-3,
                "warmup": 0,
                "burn_in": 1.0,
                "infomax.weight": 1.0,
                "infomax.anchor": 3.0,
                "infomax.gate": 0.0,
            },
        ),
        source_free(
            MEAN,
            "cp_plugins.methods.free.mean:Mean",
            "An ensemble: the mean of trained models' probabilities",
            "cp-plus",
            no_backbone=_ONLY_AVERAGES,
            no_align=_ONLY_AVERAGES,
            defaults={"epochs": 1},
            unused=("lr", "weight_decay"),
            arrays=0,
        ),
    ]


def _on_labels(name: str, factory: str, title: str, summary: str) -> CandidateSpec:
    factory = f"cp_plugins.candidates.labels:{factory}"
    return CandidateSpec(
        name, factory, summary, title=title, items=("nodes", "edges"), needs_labels=True
    )


def _trees(name: str, title: str, summary: str, **others: Any) -> CandidateSpec:
    def build(seed: int = 0) -> Any:
        return Spec(name, "cp_plugins.candidates.trees:named").build(name, seed)

    return CandidateSpec(name, build, summary, title=title, **others)


def _on_subtrees(name: str, title: str, summary: str) -> CandidateSpec:
    factory = f"cp_plugins.candidates.subtrees:{name.replace('-', '_')}"
    return CandidateSpec(name, factory, summary, title=title, items=("graphs",))


@hookimpl
def cp_candidates() -> list[CandidateSpec]:
    home = "cp_plugins.candidates"
    return [
        CandidateSpec(
            "no-edges",
            f"{home}.logistic:on_own_features",
            "Logistic regression on a node's own features",
            title="no edges",
            items=("nodes", "labels"),
        ),
        CandidateSpec(
            "logistic",
            f"{home}.logistic:with_neighbours",
            "Logistic regression on own features and any neighbours' means",
        ),
        _trees(
            "trees",
            "",
            "Boosted trees on own features, any neighbours' means and the degree",
            most_labels=30,  # each label takes a forest
        ),
        CandidateSpec(
            "smoothed",
            f"{home}.smoothed:Smoothed",
            "A linear head on one pass of APPNP",
            items=("nodes",),
        ),
        CandidateSpec(
            "sentences",
            f"{home}.sentences:OnSentences",
            "A regression on a text model's vectors: own, after a pass, and after CP",
            title="text model",
            numeric=None,
            items=("nodes",),
        ),
        _on_labels(
            "propagation",
            "Propagation",
            "label propagation",
            "Known labels, held fixed and propagated",
        ),
        _on_labels(
            "label-regression",
            "LabelRegression",
            "regression on labels",
            "Logistic regression on the labels one and two hops away, by direction",
        ),
        _trees(
            "label-trees",
            "trees with labels",
            "Boosted trees on those labels, and on all that trees takes",
            items=("nodes", "edges"),
            needs_labels=True,
        ),
        CandidateSpec(
            "ridge",
            f"{home}.ridge:Ridge",
            "On own features, after a hop, a pass and CP",
            title="ridge regression",
            numeric=True,
        ),
        _trees(
            "residual-trees",
            "trees on its residuals",
            "Boosted trees on what ridge leaves, and on the labels nearby",
            numeric=True,
        ),
        _trees(
            "median-trees",
            "trees for the median",
            "Boosted trees for the absolute error, on the same inputs",
            numeric=True,
        ),
        _trees("table-trees", "trees", "Boosted trees on a database's aggregates"),
        _trees("quick-trees", "trees", "Fewer and smaller ones, which suffice for a forecast"),
        _trees("table-mean", "trees for the mean", "The same for numbers", numeric=True),
        _trees("table-median", "trees for the median", "For the absolute error", numeric=True),
        _trees("table-trend", "trees on a trend", "The same, on what ridge leaves", numeric=True),
        _on_subtrees("wl-counts", "Weisfeiler-Lehman", "Regression on subtree counts"),
        _on_subtrees("wl-deep", "Weisfeiler-Lehman, deeper", "The same, on deeper subtrees"),
        _on_subtrees("wl-present", "Weisfeiler-Lehman, present", "The same, on which ones occur"),
        _on_subtrees("wl-trees", "Weisfeiler-Lehman, trees", "Boosted trees on subtree counts"),
    ]


@hookimpl
def cp_backbones() -> list[BackboneSpec]:
    home = "cp_plugins.backbones"
    return [
        BackboneSpec(
            "appnp", f"{home}.appnp:APPNP", "Personalised PageRank", (_STEPS, _ALPHA), hops="steps"
        ),
        BackboneSpec(
            "gprgnn",
            f"{home}.gprgnn:GPRGNN",
            "Generalised PageRank with learned weights γ",
            (_STEPS, _ALPHA, Param("gamma_rate", 0.03, "γ's share of lr; 0 freezes it", low=0)),
            hops="steps",
        ),
        BackboneSpec(
            "elastic",
            f"{home}.elastic:Elastic",
            "ElasticGNN: Laplacian and total-variation smoothing",
            (
                _STEPS,
                _lambda("lambda_smooth", 9.0, "weight of the Laplacian term"),
                _lambda("lambda_tv", 6.0, "weight of the total-variation term"),
            ),
            hops="steps",
        ),
        BackboneSpec(
            "twirls",
            f"{home}.twirls:TWIRLS",
            "Smoothing that weakens the edges across which nodes differ much",
            (
                _STEPS,
                _lambda("lambda_smooth", 9.0, "weight of the edges' term"),
                Param("tau", 1.0, "the squared gap that halves an edge's weight", low=1e-6),
            ),
            hops="steps",
        ),
        BackboneSpec(
            "relational",
            f"{home}.relational:Relational",
            "A learnt weight for each relation and direction",
            (
                replace(_STEPS, default=4),
                replace(_ALPHA, default=0.5, low=0.001),
                Param("rate", 5.0, "the weights' multiple of lr; 0 freezes them", low=0),
            ),
        ),
        BackboneSpec(
            "adaptive",
            f"{home}.adaptive:Adaptive",
            "APPNP, with α set from the source's homophily",
            (
                _STEPS,
                Param("least_alpha", 0.1, "α on the most homophilous graphs", low=0, high=1),
                Param("power", 8.0, "α = (1 - homophily) to this power", low=0),
            ),
        ),
    ]


@hookimpl
def cp_transforms() -> list[TransformSpec]:
    passes = Param("passes", 1, "extra passes", low=0)
    return [
        TransformSpec(
            "cascade", "cp_plugins.backbones.cascade:Cascade", "Cascaded propagation", (passes,)
        )
    ]


@hookimpl
def cp_alignments() -> list[AlignmentSpec]:
    home = "cp_plugins.alignments"
    return [
        AlignmentSpec(
            "mmd",
            f"{home}.mmd:MMD",
            "Maximum mean discrepancy with five Gaussian kernels",
            (
                Param(
                    "estimator",
                    "sampled",
                    "published is exact on 5 draws of 1,000 rows; fourier is linear in samples",
                    choices=("sampled", "published", "fourier"),
                ),
                _samples(500),
                Param("draws", 1, "draws averaged in each step", low=1),
                Param("frequencies", 32, "random frequencies per kernel, for fourier", low=1),
            ),
        ),
        AlignmentSpec(
            "cmmd",
            f"{home}.conditional:ConditionalMMD",
            "Class-conditional MMD, with predicted classes on the target",
            (_samples(500),),
            exclusive=True,
        ),
        AlignmentSpec(
            "infomax",
            f"{home}.infomax:Infomax",
            "Sure and varied target predictions, near the source's class balance",
            (
                Param("anchor", 1.0, "weight of the pull to the source's balance", low=0),
                GATE,
            ),
            weight=0.5,
            exclusive=True,
        ),
        AlignmentSpec(
            "edge-mmd",
            f"{home}.structure:EdgeMMD",
            "MMD between the pairs of representations across edges",
            (_samples(500),),
            reads_edges=True,
        ),
        AlignmentSpec(
            "sinkhorn",
            f"{home}.sinkhorn:Sinkhorn",
            "Sinkhorn divergence: entropic optimal transport, without its bias",
            (
                Param("blur", 0.2, "weight of the entropy, in mean squared distances", low=1e-3),
                Param("iterations", 8, "of Sinkhorn's algorithm", low=1),
                _samples(300),
            ),
        ),
        AlignmentSpec(
            "adalign",
            f"{home}.characteristic:ADAlign",
            "Gap between characteristic functions, at frequencies that a network seeks",
            (
                Param("amplitude", 0.5, "share of the amplitude term", low=0, high=1),
                Param("frequencies", 128, "drawn in each step", low=2),
                Param("rate", 1e-3, "learning rate of their network", low=0),
                _samples(2000),
            ),
            weight=0.4,
        ),
        AlignmentSpec("coral", f"{home}.moments:CORAL", "Distance between covariances", weight=100),
        AlignmentSpec(
            "cmd",
            f"{home}.moments:CMD",
            "Central moment discrepancy",
            (Param("moments", 5, "highest moment", low=1), _samples(2000)),
        ),
        AlignmentSpec(
            "adversarial",
            f"{home}.adversarial:Adversarial",
            "Domain classifier behind a gradient reversal",
            (
                Param("units", 40, "width of the hidden layers", low=1),
                Param("layers", 1, "hidden layers", low=0),
                Param("dropout", 0.0, "dropout after each hidden layer", low=0, high=0.99),
                Param("schedule", "ramp", "strength of the reversal", choices=("ramp", "capped")),
                Param("pooled", False, "one mean over all nodes, not one per graph"),
                Param("rate", 1.0, "the classifier's multiple of lr", low=0),
            ),
            weight=0.1,
        ),
        AlignmentSpec(
            "wasserstein",
            f"{home}.wasserstein:Wasserstein",
            "Wasserstein distance, estimated by a critic with a gradient penalty",
            (
                Param("units", 16, "width of the critic", low=1),
                Param("layers", 1, "hidden layers of the critic", low=1),
                Param("activation", "tanh", "of the critic", choices=("tanh", "relu")),
                Param("critic_steps", 5, "critic updates in each step", low=1),
                Param("critic_lr", 5e-3, "learning rate of the critic", low=0),
                Param("penalty", 10.0, "weight of the gradient penalty", low=0),
                Param("interpolate", True, "penalise between the graphs' rows too"),
                _samples(1000),
            ),
            weight=0.25,
        ),
    ]


@hookimpl
def cp_encodings() -> list[EncodingSpec]:
    params = (
        Param("rank", 64, "size of the basis", low=0),
        Param("emphasis", 2.2, "scale of the basis beside the features", low=0),
        Param("damping", 4.0, "how strongly one graph's own words are damped", low=0),
    )
    summary = "TF-IDF, common words stressed, and a low-rank basis fitted on both graphs"
    home = "cp_plugins.encodings"
    return [
        EncodingSpec("raw", f"{home}.scalings:Raw", "The features as they are"),
        EncodingSpec("rows", f"{home}.scalings:Rows", "Each row divided by its sum of magnitudes"),
        EncodingSpec("tfidf", f"{home}.scalings:Tfidf", "TF-IDF within each graph"),
        EncodingSpec("shared", f"{home}.shared_basis:Shared", summary, params),
        EncodingSpec("tamed", f"{home}.tamed:Tamed", "Measurements standardised within bounds"),
        EncodingSpec(
            "structural", f"{home}.structural:Structural", "tamed, and the rank of a node's degree"
        ),
        EncodingSpec("robust", f"{home}.tamed:Robust", "tamed, and then shared", params),
        EncodingSpec(
            "basis",
            f"{home}.tamed:Basis",
            "robust's low-rank part alone",
            (replace(params[0], default=128),),
        ),
    ]


@hookimpl
def cp_heads() -> list[HeadSpec]:
    home, codes = "cp_plugins.heads", "the network's outputs for each node"
    heads = [
        HeadSpec(
            DEFAULT_HEAD, f"{home}.base:Head", "One class for each node", native=True, unused=()
        ),
        HeadSpec(
            "multilabel",
            f"{home}.builtin:Multilabel",
            "Any number of labels for each node",
            items="labels",
        ),
        HeadSpec(
            "edge",
            f"{home}.builtin:EdgeHead",
            "One class for each edge",
            (Param("codes", 16, codes, low=1),),
            items="edges",
        ),
        HeadSpec(
            "link",
            f"{home}.builtin:LinkHead",
            "Whether two nodes lack an edge that they should have",
            (Param("codes", 16, codes, low=1),),
            items="pairs",
        ),
        HeadSpec(
            "graph",
            f"{home}.builtin:GraphHead",
            "One class for each graph of a set",
            (Param("codes", 32, codes, low=1), Param("batch", 256, "graphs in a step", low=1)),
            items="graphs",
            # Means of small graphs differ so little that the nodes' settings flatten them.
            defaults={"xi": 0.1, "weight_decay": 1e-4, "hidden": 32, "epochs": 60, "lr": 0.02},
        ),
    ]
    return heads + [
        replace(
            head,
            name=name,
            factory=f"{home}.builtin:{name.title().replace('-', '')}Head",
            summary=f"A number for each {head.name}",
            native=False,
            unused=("balance",),
            numeric=True,
        )
        for head in heads
        if (name := NUMBER_HEADS.get(head.name))
    ]


@hookimpl
def cp_rules() -> list[RuleSpec]:
    home = "cp_plugins.selection.rules"
    return [
        RuleSpec(
            DEFAULT_RULE,
            f"{home}:source_validation",
            "Accuracy on held-out source labels (the paper's rule)",
            needs_target=False,
            needs_validation=True,
            fallback="last",
        ),
        RuleSpec(
            "infomax", f"{home}:infomax", "Confident and varied target predictions", exclusive=True
        ),
        RuleSpec(
            "bnm",
            f"{home}:nuclear_norm",
            "Batch nuclear norm of the target predictions",
            exclusive=True,
        ),
        RuleSpec(
            "ami", f"{home}:cluster_agreement", "Agreement with k-means clusters", exclusive=True
        ),
        RuleSpec(
            "guarded-ami",
            f"{home}:guarded_agreement",
            "ami, checked against the target's edges and the held-out source labels",
            needs_validation=True,
            fallback="ami",
            exclusive=True,
        ),
        RuleSpec(
            "iwv",
            f"{home}:weighted_validation",
            "Importance-weighted source validation",
            needs_validation=True,
        ),
        RuleSpec(
            "ensemble",
            f"{home}:ensemble_agreement",
            "Agreement with the ensemble of a study's trials",
            after_study=True,
            exclusive=True,
        ),
        RuleSpec(
            "consensus",
            f"{home}:consensus",
            "Agreement with the mean of the half of a study's trials that guarded-ami prefers",
            after_study=True,
            after_rule="guarded-ami",
            needs_validation=True,
            exclusive=True,
        ),
        RuleSpec(
            "last",
            f"{home}:last_epoch",
            "The last epoch",
            needs_target=False,
            compares_trials=False,
        ),
        RuleSpec(
            ORACLE,
            f"{home}:oracle",
            "ORACLE: accuracy on the target's labels",
            needs_target_labels=True,
        ),
    ]


@hookimpl
def cp_metrics() -> list[MetricSpec]:
    home = "cp_plugins.heads.metrics"
    return [
        MetricSpec("auc", f"{home}:auc", "Each class against the rest, averaged", title="AUC"),
        MetricSpec(
            "ap",
            f"{home}:average_precision",
            "Of the rarer of two classes, or each class's, averaged",
            title="Average precision",
        ),
        MetricSpec(
            "top-k",
            f"{home}:top_k",
            "ACDNE's Micro-F1, which is told how many labels each node has",
            title="Top-k Micro-F1 (TOLD THE LABEL COUNTS)",
        ),
    ]


def defaults(specs: Iterable[Spec], name: str) -> SimpleNamespace:
    """One spec's defaults, for its class's constructor, so that each is stated only here."""
    (spec,) = (spec for spec in specs if spec.name == name)
    return SimpleNamespace(**{param.name: param.default for param in spec.params})
