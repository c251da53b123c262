"""The speed baseline must compute the model that it is timed against."""

import pytest
import torch
from helpers import normal

from cp_benchmark.timing import ordinary
from cp_plugins import GraphAdapter
from cp_plugins.alignments.mmd import exact_mmd


@pytest.mark.parametrize("backbone", ["appnp", "gprgnn", "elastic"])
def test_the_same_weights_give_the_same_logits_and_gradients(backbone, pair):
    params = {"epochs": 8, "hidden": 8, "defaults": "paper"}
    params |= {"lambda_tv": 0.1} if backbone == "elastic" else {}
    fitted = GraphAdapter(backbone=backbone, params=params, device="cpu").fit(*pair)
    ours, data = fitted.model_, pair[1].to_pyg()
    theirs = ordinary.Network(backbone, [data], 3, fitted.recipe().values)
    for name in ("encoder", "head"):
        layer = getattr(ours, name)
        getattr(theirs, name).load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
    if backbone == "gprgnn":
        theirs.gamma.data.copy_(ours.backbone.inner.gamma)
    logits = ours(pair[1].graph).logits, theirs.head(theirs.embed(data))
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for scores in logits:
        scores.square().mean().backward()
    gradients = ours.encoder.weight.grad, theirs.encoder.weight.grad.T
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_its_mmd_is_ours():
    source, target = normal(30, 4), 1 + normal(30, 4, seed=1)
    torch.testing.assert_close(ordinary.gram_mmd(source, target), exact_mmd(source, target))


def test_it_learns(pair):
    values = (
        GraphAdapter(params={"epochs": 40, "hidden": 16, "lr": 0.02, "samples": 50}).recipe().values
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        logits = ordinary.fit("appnp", pair[0].to_pyg(), pair[0].to_pyg(), values, lambda: None)
    assert (logits.argmax(1).numpy() == pair[0].y).mean() > 0.8
