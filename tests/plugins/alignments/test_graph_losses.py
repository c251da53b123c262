"""Losses that see the graph, and the Sinkhorn and characteristic ones."""

import numpy as np
import pytest
import torch
from helpers import normal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cp_plugins import Alignment, AlignmentSpec, Context, Graph, GraphAdapter, Split
from cp_plugins.alignments.characteristic import characteristic_gap
from cp_plugins.alignments.sinkhorn import transport
from cp_plugins.alignments.structure import EdgeMMD
from cp_plugins.graph.rows import Rows
from cp_plugins.graph.synthetic import generate

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")


def test_transport_tends_to_the_best_assignment_and_has_its_gradient():
    x, y = normal(5, 2), normal(5, 2, seed=1)
    cost = cdist(x, y, "sqeuclidean")
    assert transport(x, y, 0.005, 3000).item() == pytest.approx(
        cost[linear_sum_assignment(cost)].mean(), abs=0.01
    )
    assert torch.autograd.gradcheck(lambda x: transport(x, y, 1.0, 200), x.requires_grad_())


def test_the_characteristic_gap_in_complex_numbers():
    s, t, waves = normal(9, 3), normal(7, 3, seed=1), normal(4, 3, seed=2)
    a, b = (np.exp(1j * (h @ waves.T).numpy()).mean(0) for h in (s, t))
    phase = 2 * (abs(a) * abs(b) - (a * b.conj()).real)
    expected = np.sqrt(0.3 * (abs(a) - abs(b)) ** 2 + 0.7 * phase).mean()
    assert characteristic_gap(s, t, waves, 0.3).item() == pytest.approx(expected)


def test_edge_mmd_sees_other_edges_among_the_same_rows():
    h = torch.tensor([[0.0], [0], [1], [1]])
    alike, unlike = (Rows(Graph(h, ends)) for ends in ([[0, 2], [1, 3]], [[0, 1], [2, 3]]))
    same, other = (EdgeMMD(0)(h, h, Context(1, h, h, h, alike, rows)) for rows in (alike, unlike))
    assert same == pytest.approx(0, abs=1e-5)
    assert other > 0.5


@pytest.mark.parametrize("method", ["plain", "acdne"])
@pytest.mark.parametrize("sampling", ["full", "batches"])
@pytest.mark.parametrize("shape", ["two", "sources", "no target", "one"])
def test_a_loss_gets_its_rows_and_their_edges(method, sampling, shape):
    a, b, c = (generate(60 + k, 4, 2, seed=k) for k in range(3))
    labels = {data.graph.num_nodes: data.y for data in (a, b, c)}
    sizes = set()

    class Watch(Alignment):
        def forward(self, source, target, context):
            for h, rows in ((source, context.source_rows), (target, context.target_rows)):
                nodes = rows.indices.numpy()
                found = np.zeros((len(h),) * 2, bool)
                found[tuple(rows.edge_index)] = True
                assert (found == (rows.graph.links.toarray()[nodes][:, nodes] > 0)).all()
            seen, rows = context.source_labels.numpy(), context.source_rows
            assert (seen == labels[rows.graph.num_nodes][rows.indices])[seen >= 0].all()
            sizes.add((rows.graph.num_nodes, context.target_rows.graph.num_nodes))
            return 0 * target.sum()

    source, target, expected = {
        "two": (a, c.graph, {(60, 62)}),
        "sources": ([a, b], c.graph, {(60, 62), (61, 62)}),
        "no target": ([a, b], None, {(60, 61), (61, 60)}),
        "one": (a, Split(np.arange(60) >= 30), {(60, 60)}),
    }[shape]
    params = {"epochs": 2, "sampling": sampling, "batch_nodes": 16}
    plugin = AlignmentSpec("watch", Watch, reads_edges=True)
    GraphAdapter(method, align="watch", params=params, plugins=[plugin]).fit(source, target)
    assert sizes == expected
