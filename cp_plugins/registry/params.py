"""The parameters that all methods share."""

from cp_plugins.registry.specs import Param, Range

GRAPH, PAPER = "graph", "paper"
SAMPLINGS = ("auto", "full", "batches", "subgraphs")
_RATES = (1e-4, 5e-4, 1e-3, 5e-3)

TRAINING = (
    Param("defaults", PAPER, "graph suits unstated settings to the graphs", choices=(GRAPH, PAPER)),
    Param("own_channels", 0.0, "share of the channels that skip the backbone", low=0, high=1),
    Param("epochs", 80, "training epochs", low=1),
    Param("lr", 5e-3, "learning rate", low=0, search=Range(1e-4, 3e-2, log=True), grid=_RATES),
    Param("weight_decay", 1e-3, "L2 decay", low=0, search=Range(1e-5, 2e-2, log=True), grid=_RATES),
    Param("optimiser", "adam", "the optimiser", choices=("adam", "sgd")),
    Param("momentum", 0.9, "SGD's momentum, or Adam's β1", low=0, high=0.999),
    Param("lr_schedule", "constant", "how lr falls", choices=("constant", "cosine", "inverse")),
    Param("hidden", 128, "width of the representation", low=1),
    Param("dropout", 0.0, "dropout rate", low=0, high=0.99),
    Param("features", "raw", "the encoding of the input features"),
    Param("validation", 0.2, "share of source labels held out", low=0, high=0.9),
    Param("eval_every", 5, "epochs between candidates for selection", low=1),
    Param("burn_in", 0.0, "share of the epochs that are never candidates", low=0, high=1),
    Param("refit", 0.0, "further epochs on all source labels, as a share of epochs", low=0),
    Param("train_mask", False, "train only on the labels in the source's train_mask"),
    Param("sampling", "auto", "what a training step sees", choices=SAMPLINGS),
    Param("batch_nodes", 2048, "nodes from each graph in a sampled step", low=8),
    Param("batch_walks", 0, "random walks from each of them; 0 takes 32, 8 or 4", low=0),
    Param("memory_gb", 0.0, "memory that the job may use; 0 means what is free", low=0),
)
"""Parameters of every method."""

ALIGNING = (
    Param(
        "xi",
        1.0,
        "weight ξ of the alignment losses",
        low=0,
        search=Range(0.1, 10.0, log=True),
        grid=(1.0, 2.0, 3.0, 4.0, 5.0),
    ),
    Param("warmup", 20, "epochs over which ξ rises from 0", low=0),
)
"""Parameters of every method that has an alignment loss."""


def shared_params(aligning: bool) -> list[Param]:
    return [*TRAINING, *(ALIGNING if aligning else ())]
