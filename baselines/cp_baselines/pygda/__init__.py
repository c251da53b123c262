"""cpgda's models in PyGDA's convention. PyGDA itself is not needed.

In one of its scripts, swap the constructor and change nothing else::

    from cp_baselines.pygda import A2GNN, APPNPCP

A keyword that is left out takes cpgda's default. Any cpgda parameter, and ``backbone``,
``cascade``, ``align``, ``select`` and ``seed``, can be given too.
"""

from cp_baselines.pygda.models import (
    A2GNN,
    ACDNE,
    APPNPCP,
    ASN,
    DGSDA,
    GNN,
    GPRGNNCP,
    GRADE,
    TDSS,
    UDAGCN,
    AdaGCN,
    ElasticGNNCP,
    Model,
    SpecReg,
)

__all__ = [
    "A2GNN",
    "ACDNE",
    "APPNPCP",
    "ASN",
    "DGSDA",
    "GNN",
    "GPRGNNCP",
    "GRADE",
    "TDSS",
    "UDAGCN",
    "AdaGCN",
    "ElasticGNNCP",
    "Model",
    "SpecReg",
]
