"""LightGBM on the table that a data scientist would make of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.evidence import ONE_NUMBER, open_evidence, training_evidence
from cp_plugins.encodings.tamed import dense
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import behind, stacked
from cp_plugins.graph.labels import hold_out, prior_of
from cp_plugins.graph.neighbours import averaging, standing, structure
from cp_plugins.methods.base import Parts
from cp_plugins.methods.single import Single

_NARROW = 200  # features whose neighbours' means are taken one by one; more are reduced first
_AXES = 32
_ROWS = 50_000  # that the axes are fitted on
_STOPPING_SHARE = 0.2
_PATIENCE = 30
_FEWEST_ROUNDS = 30


def _library() -> Any:
    try:
        import lightgbm
    except ImportError:
        raise ConfigError("lightgbm needs its extra: pip install 'cpgda[lightgbm]'") from None
    return lightgbm


@dataclass(frozen=True)
class Layout:
    axes: np.ndarray
    """What reduces wide features, with their TF-IDF weights. It has no columns for narrow ones."""
    directed: bool
    prior: np.ndarray
    uses_labels: bool


@dataclass(frozen=True)
class Booster(Layout):
    model: str


def _axes(x: Any) -> np.ndarray:
    if x.shape[1] <= _NARROW:
        return np.zeros((x.shape[1], 0), np.float32)
    x = x[:_ROWS]
    weights = np.ones(x.shape[1])
    if sp.issparse(x):
        weights = TfidfTransformer().fit(x != 0).idf_
        x = sp.csr_array(x * weights)
    return (weights[:, None] * randomized_svd(x, _AXES, random_state=0)[2].T).astype(np.float32)


def _table(graph: Graph, layout: Layout, rows: np.ndarray, evidence: np.ndarray | None) -> Any:
    """Own columns and words; their means one and two hops away; degrees; and the labels nearby."""
    x = graph.matrix
    parts = [] if evidence is None else [evidence]
    if layout.axes.size:
        narrow = x @ layout.axes / np.sqrt((x**2).sum(axis=1))[:, None].clip(1)
        parts.append(narrow[rows])
    else:
        narrow = dense(x)
    if graph.rows_are_nodes:
        mean = averaging(graph)
        near = mean @ narrow
        parts += [near[rows], mean[rows] @ near, structure(graph, layout.directed)[rows]]
        parts.append(standing(graph, layout.directed)[rows])
    if not sp.issparse(x):
        return np.hstack([x[rows], *parts], dtype=np.float32)
    return sp.csr_matrix(sp.hstack([x[rows], *map(sp.csr_array, parts)]), dtype=np.float32)


class LightGBM(Candidate):
    """It stops early on the latest labels, or else on random ones, and then trains on them all.

    For numbers, those labels also choose between the squared and the absolute error.
    """

    state: Booster
    adapts = True

    def __init__(
        self, seed: int, rounds: int, leaves: int, rate: float, reweight: float, one_graph: bool
    ) -> None:
        super().__init__()
        self.seed = seed
        self.one_graph = one_graph
        self.rounds = rounds
        self.leaves = leaves
        self.rate = rate
        self.reweight = reweight

    def _training(self, domains: Sequence[Domain], layout: Layout) -> tuple[Any, Any, Any]:
        """The table, its labels, and the places of those that decide when to stop."""
        source = domains[0]
        if layout.uses_labels:
            rows, evidence = training_evidence(
                source, domains[1], layout.prior, layout.directed, self.seed
            )
            table = _table(source.graph, layout, rows, evidence)
            labels = source.labels[rows]
            if source.times is not None:
                order = np.argsort(np.nan_to_num(source.times[rows], nan=-np.inf), kind="stable")
                return table, labels, order[round((1 - _STOPPING_SHARE) * len(rows)) :]
        else:
            tables = [_table(d.graph, layout, d.training_rows, None) for d in domains]
            table = stacked(tables)
            labels = np.concatenate([d.labels[d.training_rows] for d in domains])
        strata = labels if len(layout.prior) > 1 else np.zeros(len(labels), int)
        return table, labels, hold_out(strata, _STOPPING_SHARE, self.seed)

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        lightgbm = _library()
        source = domains[0]
        layout = Layout(
            axes=source.graph.cached("boosting axes", lambda: _axes(source.graph.matrix)),
            directed=behind(source.graph).flow is not None,
            prior=prior_of(source.codes, classes) if classes > 1 else ONE_NUMBER,
            uses_labels=self.one_graph,
        )
        table, labels, stopping = self._training(domains, layout)
        table = sp.csr_matrix(table) if sp.issparse(table) else table
        weights = layout.prior[labels] ** -self.reweight if classes > 1 else np.ones(len(labels))
        settings: dict[str, Any] = {
            **({"num_class": classes} if classes > 2 else {}),
            "learning_rate": self.rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(len(labels) // 40, 2, 20)),
            "feature_fraction": 0.5,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "lambda_l2": 1.0,
            "max_bin": 63,
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        objectives = {1: ["l2", "l1"], 2: ["binary"]}.get(classes, ["multiclass"])
        settings |= {"objective": objectives[0], **({"metric": "l1"} if classes == 1 else {})}
        data = lightgbm.Dataset(table, labels, weight=weights / weights.mean(), params=settings)
        rounds = min(self.rounds, _FEWEST_ROUNDS)
        if len(stopping):
            rest = np.setdiff1d(np.arange(len(labels)), stopping)
            trials = {
                objective: lightgbm.train(
                    settings | {"objective": objective},
                    data.construct().subset(rest.tolist()),
                    self.rounds,
                    valid_sets=[data.subset(sorted(stopping.tolist()))],
                    callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
                )
                for objective in objectives
            }
            best = min(trials, key=lambda name: min(trials[name].best_score["valid_0"].values()))
            settings["objective"] = best
            rounds = max(rounds, round(trials[best].best_iteration * len(labels) / len(rest)))
        model = lightgbm.train(settings, data, rounds).model_to_string()
        self.state = Booster(**vars(layout), model=model)

    def score(self, domain: Domain) -> np.ndarray:
        state = self.state
        rows = np.arange(len(domain.labelled))
        evidence = None
        if state.uses_labels:
            rows = rows[~domain.labelled]
            evidence = open_evidence(domain, state.prior, state.directed)
        logits = np.zeros((len(domain.labelled), len(state.prior)))
        if len(rows):
            model = _library().Booster(model_str=state.model)
            table = _table(domain.graph, state, rows, evidence)
            raw = model.predict(table, raw_score=True, num_threads=torch.get_num_threads())
            raw = raw.reshape(len(rows), -1)
            logits[rows, -raw.shape[1] :] = raw  # of two classes, only the second is scored
        return logits


def build(parts: Parts, rounds: int, leaves: int, rate: float, reweight: float) -> Single:
    _library()
    one_graph = parts.one_graph and parts.recipe.head.kind.takes_one
    return Single(parts, LightGBM(parts.seed, rounds, leaves, rate, reweight, one_graph))
