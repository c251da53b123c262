"""``Prepared``, which is now ``TrainingData``."""

from typing import Any

from cp_plugins.graph.domain import Domain
from cp_plugins.training.preparing import TrainingData


class Prepared(TrainingData):
    def __init__(
        self,
        parts: Any,
        classes: Any,
        encoding: Any,
        graphs: Any,
        labels: Any,
        held_out: Any,
        rule: Any,
        truth: Any,
        given: Any,
        known: Any,
        doubts: Any,
        head: Any,
        sources: Any = (),
        weights: Any = [],  # noqa: B006 (it is copied)
        node_labels: Any = None,
    ) -> None:
        super().__init__(
            parts=parts,
            classes=classes,
            head=head,
            encoding=encoding,
            rule=rule,
            source=Domain.of(graphs[0], labels, role="source"),
            target=Domain.of(graphs[1], known) if graphs[1:] else None,
            given=given,
            held_out=held_out,
            truth=truth,
            findings=doubts,
            sources=sources,
            weights=list(weights),
            node_labels=node_labels,
        )
