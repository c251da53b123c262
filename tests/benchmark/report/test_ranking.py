import numpy as np
import pytest
from scipy.stats import ttest_rel

from cp_benchmark.report import formats
from cp_benchmark.report.blocks import Table
from cp_benchmark.report.experiment import Experiment, Runs
from cp_benchmark.report.ranking import holm, paired_p, ranking_table
from cp_benchmark.report.scores import comparison_table, score_table, sweep_plot


def runs(scores, **fields):
    blank = {"status": "done", "oracle": False, "config": {}, "majority": None, **fields}
    return Runs([{**blank, "seed": k, "micro_f1": v, "macro_f1": v} for k, v in enumerate(scores)])


@pytest.fixture
def experiment():
    cells = {
        ("peek", "s:t"): runs([99, 98, 99], oracle=True),
        ("best", "s:t"): runs([80, 70, 90]),
        ("steady", "s:t"): runs([78, 68.1, 87.9]),
        ("noisy", "s:t"): runs([90, 50, 70]),
        ("peek", "t:s"): runs([99, 98, 99], oracle=True),
        ("best", "t:s"): runs([60, 61, 62]),
        ("steady", "t:s"): runs([62, 60, 64]),
        ("noisy", "t:s"): runs([30, 31, 31], collapsed=True),
    }
    settings = {"name": "e", "compare": [("best", "noisy")], "aliases": {"t:s": "back"}}
    return Experiment(settings, {(*key, None): value for key, value in cells.items()})


def test_holm_against_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_the_test_is_paired_by_seed():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    shuffled = {seed: b[seed] for seed in (3, 0, 4, 1, 2)}
    assert paired_p(dict(enumerate(a)), shuffled) == pytest.approx(ttest_rel(a, b).pvalue)
    assert paired_p({0: 1, 1: 1}, {0: 0, 1: 0}) == 1


def test_bold_marks_and_ranks_leave_the_oracle_out(experiment):
    assert formats.markdown(ranking_table(experiment, "micro_f1")).splitlines()[:6] == [
        "| Micro-F1 | s→t | back | Mean | Rank |",
        "| --- | --- | --- | --- | --- |",
        "| best | **80.00 ± 10.00** | 61.00 ± 1.00 | **70.50 ± 5.27** | 1.5 |",
        "| steady | 78.00 ± 9.90† | **62.00 ± 2.00** | 70.00 ± 5.95 | 1.5 |",
        "| noisy | 70.00 ± 20.00 | 30.67 ± 0.58†‡ | 50.33 ± 9.75‡ | 3.0 |",
        "| peek (ORACLE) | 98.67 ± 0.58 | 98.67 ± 0.58 | 98.67 ± 0.58 | – |",
    ]


def test_a_gain_over_a_collapsed_run_says_so(experiment):
    ((_, *cells),) = comparison_table(experiment).rows
    assert ["collapsed" in cell for cell in cells] == [False, True, True]
    assert score_table(experiment, "micro_f1").rows[3][2].endswith("(collapsed in 3 of 3)")


@pytest.mark.parametrize(
    ("maths", "expected"), [(True, r"a\_b $x_1$ $\lambda$"), (False, r"a\_b \$x\_1\$ $\lambda$")]
)
def test_a_formula_is_text_unless_asked_for(maths, expected):
    assert f"\n{expected} \\\\" in formats.latex(Table("t", "", ["a_b $x_1$ λ"], [], maths=maths))


@pytest.mark.parametrize(
    ("xs", "scale"),
    [([1, 2, 5], "linear"), ([0.01, 1], "log"), ([0, 0.01, 1], "symlog"), (["a", "b"], "linear")],
)
def test_a_wide_sweep_gets_a_log_axis(xs, scale):
    swept = Experiment({"name": "e", "sweep": {"xi": xs}}, {("a", "s:t", x): runs([1]) for x in xs})
    assert sweep_plot(swept).figure.axes[0].get_xscale() == scale


def test_latex_spells_out_what_its_default_fonts_would_change_or_refuse():
    text = formats.latex(Table("t", "", ['"a|b" Δ≤Λ'], []))
    assert r'\texttt{"}a\textbar{}b\texttt{"} $\Delta$$\le$$\Lambda$' in text


def test_a_mean_gain_is_judged_across_the_tasks(experiment):
    low, high = ttest_rel([80, 61], [70, 92 / 3]).confidence_interval()
    assert f"(−{-low:.2f} to +{high:.2f})" in comparison_table(experiment).rows[0][-1]
