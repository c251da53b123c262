"""Released import paths, and where those modules are now."""

MOVED = {
    "builtin": ("registry.builtin", "registry.params"),
    "cascade": "backbones.cascade",
    "config": "registry.config",
    "devices": "training.devices",
    "encoding": "encodings.base",
    "features": "encodings.scalings",
    "homophily": "graph.homophily",
    "hooks": "registry.hooks",
    "inputs": "graph.inputs",
    "layers": ("nn.layers", "nn.information"),
    "memory": "training.memory",
    "method": "methods.base",
    "operators": "graph.operators",
    "plain": "methods.plain",
    "plus": ("methods.plus", "analysis.collapse"),
    "rules": "selection.rules",
    "shared": "encodings.shared_basis",
    "specs": "registry.specs",
    "synthetic": "graph.synthetic",
    "trainer": "training.trainer",
}
