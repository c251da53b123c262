"""Every place where PyG keeps edges and weights."""

import numpy as np
import pytest
import torch
from fits import TINY, tiny
from torch_geometric import transforms
from torch_geometric.data import Data, HeteroData

from cp_plugins import AdaptationWarning, Graph, InputWarning

X, ENDS = torch.ones(3, 1), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
WEIGHTS, DENSE = torch.tensor([2.0, 2, 3, 3]), [[0, 2, 0], [2, 0, 3], [0, 3, 0]]


def hetero(data):
    whole = HeteroData()
    whole["n"].x = X
    whole["n", "to", "n"].update({"edge_index": ENDS, "edge_weight": WEIGHTS})
    return whole


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "change",
    [
        transforms.ToSparseTensor(),
        transforms.ToSparseTensor(layout=torch.sparse_coo),
        transforms.ToSparseTensor(remove_edge_index=False),
        lambda data: Data(X, ENDS, edge_attr=WEIGHTS[:, None]),
        lambda data: Data(X, ENDS, weight=WEIGHTS),
        lambda data: transforms.ToDense()(Data(X, ENDS, edge_attr=WEIGHTS)),
        lambda data: Data(X, torch.tensor(DENSE).to_sparse()),
        hetero,
    ],
)
def test_edges_and_weights(change):
    assert Graph.of(change(Data(X, ENDS, edge_weight=WEIGHTS))).links.toarray().tolist() == DENSE


def test_edge_features_are_not_dropped_in_silence():
    with pytest.warns(InputWarning, match="edge_attr is not used"):
        assert Graph.of(Data(X, ENDS, edge_attr=torch.ones(4, 2))).num_edges == 2


def test_train_mask_warns_and_can_be_honoured():
    source, target = (side.to_pyg() for side in TINY)
    source.train_mask = torch.arange(source.num_nodes) < 25
    with pytest.warns(AdaptationWarning, match="outside train_mask"):
        tiny("plain").fit(source, target)
    expected = tiny("plain", train_mask=True).fit(source, target).predict_proba(target)
    source.y[25:] = 1 - source.y[25:]
    again = tiny("plain", train_mask=True).fit(source, target).predict_proba(target)
    np.testing.assert_array_equal(again, expected)
