import html
import re

import pytest
from customers import FEW, table
from scipy.stats import binomtest

from cp_benchmark import Labels, label
from cp_benchmark.report import render
from cp_benchmark.report.blocks import Bars, Section
from cp_benchmark.report.verdict import interval, verdict


@pytest.mark.parametrize(("right", "count"), [(0, 7), (7, 7), (263, 300)])
def test_the_interval_is_the_exact_binomial_one(right, count):
    expected = binomtest(right, count).proportion_ci()
    assert interval(100 * right / count, count) == pytest.approx([100 * end for end in expected])


@pytest.mark.parametrize(
    ("accuracy", "scored", "disagrees"), [(87.7, 300, True), (92.0, 300, False), (85.0, 20, False)]
)
def test_the_measured_score_leads(accuracy, scored, disagrees):
    estimate = {"accuracy": 93, "low": 90, "high": 95}
    found = {"nodes": 300, "scored": scored, "micro_f1": accuracy, "macro_f1": 1}
    first, _, last = verdict(found | {"estimate": estimate})
    assert first.startswith(f"Measured accuracy: {accuracy}%")
    assert last.startswith("Estimated accuracy: 93%") and ("disagrees" in last) == disagrees


def test_a_notebook_shows_the_report_in_plain_words(tmp_path):
    result = label(table(0, 200), table(1, 200, prefix="<b>"), params=FEW)
    result.save(tmp_path)
    page = (tmp_path / "report" / "report.html").read_text()
    assert html.escape(page) in result._repr_html_()
    assert Labels.load(tmp_path)._repr_html_() == result._repr_html_()
    assert "<b>" not in page and "no check can tell" in page and "graph network" in page
    assert not [word for word in ("Micro-F1", "CP model", "Labelled so") if word in page]


def test_bars_are_in_proportion_and_their_names_stay_text():
    chart = Bars("Shares", ["Old", "New"], [("<b>", [0.5, 0.125]), ("東京", [0.25, 0])])
    page = render([Section("Title", bars=[chart])])
    found = re.findall(r'width: ([\d.]+)%"></span> (\d+)%', page)
    assert found == [("80.0", "50"), ("20.0", "12"), ("40.0", "25"), ("0.0", "0")]
    assert "<td>&lt;b&gt;</td>" in page and "<td>東京</td>" in page
