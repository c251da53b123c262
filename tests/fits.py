"""The smallest fits that still use every part of a method."""

from cp_plugins import GraphAdapter, make_registry
from cp_plugins.graph.synthetic import shifted_pair

REGISTRY = make_registry()
NODE = REGISTRY.get("head", "node")
SPECS = {n: REGISTRY.get("method", n) for n in REGISTRY.names("method") if "pygda:" not in n}
METHODS = [name for name, spec in SPECS.items() if spec.takes(NODE) and not spec.source_free]
SOURCE_FREE = [name for name, spec in SPECS.items() if spec.source_free]
TINY = shifted_pair(40, 6, 2)


def tiny(
    method, backbone="auto", cascade="auto", align="auto", device="cpu", head="node", **params
):
    model = GraphAdapter(method, backbone, cascade, align, device=device, head=head)
    small = {
        "epochs": 2,
        "base_epochs": 2,
        "hidden": 8,
        "steps": 2,
        "wasserstein.critic_steps": 1,
        "vectors": 10,
        "pairs": 50,
    }
    if backbone in ("gprgnn", "relational"):
        small["source_steps"] = 1
    recipe = model.recipe()
    declared = recipe.declared.keys() - recipe.unused
    return model.set_params(params={k: v for k, v in (small | params).items() if k in declared})


def gradient_of(fitted, graph):
    """On the host, for each parameter of the network. A simple model has none."""
    network = fitted.model_
    network.zero_grad()
    logits = network(fitted.model_input(graph), "target").logits
    if logits.requires_grad:
        logits.square().mean().backward()
    return [p.grad.cpu() for p in network.parameters() if p.grad is not None]
