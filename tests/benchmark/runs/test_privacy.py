"""What only a few rows have is in no file but the predictions and the report on them."""

import re

import numpy as np
import pytest
from customers import FEW, table

from cp_benchmark import Labels, label
from cp_benchmark.data.freezing import revealed
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.schema import feature_names
from cp_benchmark.report import sections_of, write_sections
from cp_benchmark.runs.applying import Applied


def people(seed):
    nodes, edges = table(seed, 200, ["number", "text"], prefix=f"secret{seed}@mail")
    rows = np.arange(200)
    nodes["passport"] = [f"secret{seed}p{max(k, 1)}" if k < 60 else None for k in rows]
    nodes["employer"] = [f"secretfirm{k // 3}" if k < 30 else f"big{k % 2}" for k in rows]
    nodes["home"] = [f"secrethome{seed}x{k // 4}" for k in rows]
    nodes["x1"] += [f" secretword{k // 2}" for k in rows]
    nodes["salary"] = 7_654_000 + np.random.default_rng(seed).permutation(200) * 3
    return nodes, edges


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    label(people(0), people(1), known={"secret1@mail0": "ok"}, params=FEW).save(folder)
    return folder


@pytest.mark.parametrize("name", ["model.pt", "result.json", "details.json"])
def test_no_id_or_rare_value_is_kept(saved, name):
    content = (saved / name).read_bytes()
    assert b"secret" not in content
    assert not re.search(rb"\b7654\d\d\d(\.0)?[,\]]", content)


def test_a_rare_value_still_counts_and_is_named_from_the_graph_at_hand(saved):
    nodes, edges = people(1)
    nodes.loc[0, "employer"] = "SecretFirm0"
    model = Labels.load(saved).model
    applied = Applied.to(model, (nodes, edges), ReadOptions())
    names = feature_names(revealed(model.metadata_["schema"], applied.dataset), 0)
    for name, rows in {"employer = secretfirm0": [0, 1, 2], "x1 has 'secretword3'": [6, 7]}.items():
        assert applied.graph.matrix[:, [names.index(name)]].nonzero()[0].tolist() == rows


def test_the_report_takes_ids_from_the_predictions_only_while_they_are_in_order(saved, tmp_path):
    assert "secret1@mail" in (saved / "report" / "report.html").read_text()
    for name in ("result.json", "details.json"):
        (tmp_path / name).write_bytes((saved / name).read_bytes())
    header, *lines = (saved / "predictions.csv").read_text().splitlines()
    (tmp_path / "predictions.csv").write_text("\n".join([header, *lines[::-1]]))
    page = write_sections(sections_of(tmp_path), tmp_path / "report").read_text()
    assert "secret" not in page and "<td>row " in page
