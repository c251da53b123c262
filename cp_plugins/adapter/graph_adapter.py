"""The public estimator, with scikit-learn's interface."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator

from cp_plugins.adapter.questions import Adapter


class GraphAdapter(Adapter, BaseEstimator):
    """Trains on a labelled graph and classifies the nodes of others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``: text, or numbers (negative for unlabelled).
    ``"auto"`` leaves a choice to the method: for ``plain``, APPNP with one cascade and MMD.
    ``plugins`` lists extra plugins as modules, objects or paths of Python files.
    ``head`` says what is classified: ``node``, ``multilabel``, ``edge``, ``link`` or ``graph``;
    or what gets a number: ``number`` for nodes, ``edge-number`` or ``graph-number``.
    """

    def set_params(self, **params: Any) -> Self:
        """``params__NAME`` sets one entry of ``params``."""
        inner = [key for key in params if key.startswith("params__")]
        entries = {key.removeprefix("params__"): params.pop(key) for key in inner}
        super().set_params(**params)
        if entries:
            self.params = {**(self.params or {}), **entries}
        return self

    def __sklearn_clone__(self) -> Self:
        """Plugins are shared, since a module cannot be copied."""
        choices = self.get_params(deep=False)
        plugins = choices.pop("plugins")
        return type(self)(**copy.deepcopy(choices), plugins=copy.copy(plugins))
