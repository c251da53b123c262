import pandas as pd
import pytest

from cp_benchmark.timing import release, shapes
from cp_plugins import ConfigError


def test_the_graph_with_hubs_is_as_its_table_says(tmp_path):
    shapes.export_members(tmp_path / "graph", 3000, target=False)
    nodes, edges = (pd.read_csv(tmp_path / "graph" / f"{name}.csv") for name in ("nodes", "edges"))
    degrees, labels = edges.stack().value_counts(), nodes.set_index("id")["label"]
    assert degrees.max() > 30 * degrees.mean()
    alike = edges["source"].map(labels) == edges["target"].map(labels)
    assert alike.mean() == pytest.approx(0.5 + 0.5 / 4, abs=0.03)
    assert (nodes["about"].str.split().str.len() == 12).all()
    assert pd.to_datetime(nodes["joined"]).dt.year.min() == 2020


def test_a_comparison_needs_the_earlier_code(monkeypatch, tmp_path):
    monkeypatch.setenv("CPGDA_EARLIER", str(tmp_path))
    with pytest.raises(ConfigError, match="CPGDA_EARLIER"):
        release.compare("cpu")
