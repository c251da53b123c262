import numpy as np
import pytest
from tables import customers

from cp_benchmark import label
from cp_benchmark.data.task import load_task
from cp_benchmark.runs.effort import with_effort
from cp_benchmark.suites import file
from cp_plugins import ConfigError
from cp_plugins.ensemble.blend import Blend
from cp_plugins.ensemble.crossfit import Validation
from cp_plugins.ensemble.folds import Fold, Folds
from cp_plugins.ensemble.scales import LogProbabilities
from cp_plugins.graph.domain import Domain
from cp_plugins.registry import make_registry
from cp_plugins.registry.config import Config, Recipe

GRAPHS = customers(0, 80, homophily=0.9), customers(1, 80, homophily=0.9)


@pytest.mark.parametrize("effort", ["quick", "best"])
def test_the_suite_measures_what_the_flag_does(effort):
    registry = make_registry()
    configs = file.read("field")[1]["experiment"][-1]["configs"]
    measured = Recipe(Config(**configs[f"auto, {effort}"]), registry)
    flagged = Recipe(with_effort(Config("auto"), effort, load_task(*GRAPHS), registry), registry)
    assert flagged.values == measured.values


def test_best_pools_adapted_models():
    found = label(*GRAPHS, effort="best", params={"epochs": 5})
    weights = found.model.model_.ensemble.weights
    assert weights["cp-free"] > 0 and weights["dgsda"] > 0
    assert found.result["micro_f1"] > 85


def test_best_says_where_it_adds_nothing_and_a_typo_is_refused():
    found = label(GRAPHS[0], split="noise>=0.5", effort="best", params={"epochs": 2})
    assert any("changes nothing" in note for note in found.result["notes"])
    with pytest.raises(ConfigError, match="effort"):
        label(*GRAPHS, effort="bets")


def test_an_adapted_candidate_shares_the_networks_head_start(pair):
    source, rng = pair[0], np.random.default_rng(0)
    network, adapted, plain = (2 * np.eye(3)[source.y] + rng.normal(size=(200, 3)) for _ in "123")
    rows, blend = np.arange(200), Blend(LogProbabilities(), None, False, ())
    others = {"adapted": adapted, "plain": plain}
    validation = Validation(Folds("random", [Fold(rows, rows)], np.ones(200)), others, others)
    domain, prior = Domain.of(source.graph, source.y), np.full(3, 1 / 3)
    blend.fit(validation, {"cp": network, **others}, domain, prior, 1.0, ["cp", "adapted"])
    assert blend.state.weights == pytest.approx([0.5, 0.5, 0], abs=0.1)
