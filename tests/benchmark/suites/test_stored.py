"""The published figures are what today's code computes, for a small run of each kind."""

import numpy as np
import pytest
import sklearn
from packaging.version import parse as parse_version

from cp_benchmark.suites import execute, plan
from cp_benchmark.suites.store import Store


@pytest.mark.parametrize(
    ("experiment", "label", "task"),
    [
        ("table4", "APPNP+CP", "citationv1:dblpv7"),
        ("table2", "GCN", "dblpv7:citationv1"),
        ("headline", "cp-plus", "citationv1:dblpv7"),
        ("held-out", "cp-plus", "airport-brazil:airport-europe"),
        ("held-out", "Source only", "airport-brazil:airport-europe"),
        ("field-development", "auto", "webkb-wisconsin:webkb-cornell"),
        ("field-development", "auto", "facebook-reed-status:facebook-caltech-status"),
        pytest.param("edges", "auto", "citationv1:dblpv7", marks=pytest.mark.slow),
        ("links", "APPNP", "acmv9:dblpv7"),
        pytest.param("graphs", "auto", "proteins-dense:proteins-sparse", marks=pytest.mark.slow),
        pytest.param("multilabel", "APPNP", "acmv9:dblpv7", marks=pytest.mark.slow),
        pytest.param("source-free", "cp-free", "citationv1:dblpv7", marks=pytest.mark.slow),
        ("growing-held-out", "auto", "facebook-caltech-gender:year>=2008"),
        pytest.param("tables-classes", "auto", "f1-top3:date>=2010-01-01", marks=pytest.mark.slow),
    ],
)
def test_stored_runs_are_what_the_code_computes(experiment, label, task, real, root):
    """The margins allow for another processor's rounding; seeds differ by more."""
    store = Store(root / "benchmark" / "results")
    cells = (cell for stored in store.plans().values() for cell in stored["cells"])
    key, *others = next(cell[-1] for cell in cells if cell[:3] == [experiment, label, task])
    then = store.run(key)
    for graph in task.split(":"):
        if "=" not in graph:
            real(graph)
    run = plan.Run(
        *task.split(":"),
        then["config"],
        then["seed"],
        then["use_target"],
        revision=then["revision"],
    )
    now = execute.execute(key, run, "cpu", ())
    assert now["status"] == "done", now["error"]
    # Each version of scikit-learn grows other trees, much as another seed would.
    grown_by = parse_version(then["versions"]["scikit-learn"]).release[:2]
    other_trees = label == "auto" and parse_version(sklearn.__version__).release[:2] != grown_by
    seeds = [then, *filter(None, map(store.run, others))]
    assert now["confidence"] == pytest.approx(
        then["confidence"], abs=0.03 if other_trees else 0.002
    )
    for score in ("micro_f1", "macro_f1"):
        if other_trees:
            assert now[score] == pytest.approx(np.mean([run[score] for run in seeds]), abs=3.6)
        else:
            assert now[score] == pytest.approx(then[score], abs=0.3)
    one_row = 1.0 if experiment == "graphs" else 0.3  # it holds out only 111 graphs
    expected = pytest.approx(then["source_validation"], abs=one_row * (12 if other_trees else 1))
    assert now["source_validation"] == expected
