"""Released import paths, and where those modules are now."""

MOVED = {
    "a2gnn": "methods.a2gnn",
    "acdne": "methods.acdne",
    "adagcn": "methods.adagcn",
    "asn": "methods.asn",
    "dgsda": "methods.dgsda",
    "embeddings": "methods.walk_embedding",
    "foreign": "pygda.foreign",
    "grade": "methods.grade",
    "layers": "common.layers",
    "ppmi": "common.ppmi",
    "source_only": "methods.source_only",
    "specreg": "methods.specreg",
    "udagcn": "methods.udagcn",
    "walks": "common.walks",
}
