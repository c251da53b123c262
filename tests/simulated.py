"""A second device that computes on the CPU and enforces CUDA's rules of placement.

torch registers a device for the whole process, so the tests run this file as a program. It uses
every registered plugin there, and prints those that fail as JSON.
"""

import json
import sys
import traceback
from collections import Counter
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
import torch
from fits import METHODS, REGISTRY, SOURCE_FREE, TINY, gradient_of, tiny
from helpers import build, dense_operators, normal
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from cp_plugins import GraphAdapter
from cp_plugins.adapter import estimator, predictor
from cp_plugins.backbones.appnp import APPNP, pagerank_weights
from cp_plugins.backbones.walked import propagated
from cp_plugins.graph.operators import Operator
from cp_plugins.graph.sampling import Roots
from cp_plugins.graph.synthetic import pair_for, shifted_pair
from cp_plugins.training import batches

_setup_privateuseone_for_python_backend("sim")
DEVICE = torch.device("sim", 0)
TRAFFIC = Counter()  # reads by the host, each of which waits for the device, and numbers sent
WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2")
MAY_MIX = ("copy_", "index", "index_put", "index_put_", "_index_put_impl_")


class Placed(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        dense = host.layout == torch.strided
        form = {"strides": host.stride(), "storage_offset": host.storage_offset()} if dense else {}
        self = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=DEVICE, **form)
        self.host = host
        return self

    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Placed(parts["host"])

    def numpy(self, **_):
        raise TypeError("a tensor on the device cannot become an array")

    def tolist(self):
        TRAFFIC["reads"] += 1
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


def on_host(tree):
    return tree_map_only(Placed, lambda tensor: tensor.host, tree)


def asks_for_device(kwargs):
    return kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "sim"


def dispatch(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    placed = {id(t.host): t for t in tensors if isinstance(t, Placed)}
    stays = asks_for_device(kwargs) if kwargs.get("device") is not None else bool(placed)
    if not placed and not stays:
        return operation(*args, **kwargs)
    name = operation._schema.name.partition("::")[2]
    allowed = name == "copy_" or (name in MAY_MIX and isinstance(args[0], Placed))
    if placed and not allowed and any(t.ndim and not isinstance(t, Placed) for t in tensors):
        raise RuntimeError(f"{name} got tensors on two devices")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{name} got the CPU's generator")
    where = {"device": torch.device("cpu")} if kwargs.get("device") is not None else {}
    result = operation(*on_host(args), **on_host(kwargs) | where)
    if name in WAITING or (placed and not stays):
        TRAFFIC["reads"] += 1
    elif name in ("_to_copy", "copy_"):
        TRAFFIC["sent"] += sum(t.numel() for t in tensors if not isinstance(t, Placed))
    if name == "copy_":
        return args[0]
    changed = placed if operation._schema.is_mutable else {}

    def wrap(tensor):
        return changed[id(tensor)] if id(tensor) in changed else Placed(tensor)

    return tree_map_only(torch.Tensor, wrap, result) if stays else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """What torch does below the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if asks_for_device(kwargs):
            on_cpu = kwargs | {"device": "cpu"}
            if function in (torch.tensor, torch.as_tensor) and not torch.is_tensor(args[0]):
                made = function(*args, **on_cpu).clone()
                TRAFFIC["sent"] += made.numel()
                return Placed(made)
            if function is torch.sparse_csr_tensor:
                assert all(isinstance(part, Placed) for part in args[:3])
                return Placed(function(*on_host(args), **on_cpu))
        product = getattr(function, "__name__", "") in ("matmul", "__matmul__")
        if product and isinstance(args[0], Placed) and (args[0].ndim, args[1].ndim) == (1, 2):
            return (args[0][None] @ args[1])[0]  # torch would reshape the result in place
        return function(*args, **kwargs)


def use(model):
    source, target = TINY
    model.set_params(device="sim").fit(source, target, known={0: int(target.y[0])})
    found = model.predict_proba(target)
    model.assess(target), model.ask(target, 2)
    with TemporaryDirectory() as folder:
        model.save(f"{folder}/model.pt")
        there, here = (GraphAdapter.load(f"{folder}/model.pt", name) for name in ("sim", "cpu"))
    assert all(isinstance(p, Placed) for p in there.model_.parameters())
    for loaded in (there, here):
        np.testing.assert_allclose(loaded.predict_proba(target), found, atol=1e-3)
    torch.testing.assert_close(
        gradient_of(there, target), gradient_of(here, target), atol=1e-4, rtol=1e-3
    )


def use_in_setting(model, copies=1):
    source, target = pair_for(model.recipe().head.items, 120, model.recipe().head.numeric)
    model.set_params(device="sim").fit([source] * copies, target)
    with TemporaryDirectory() as folder:
        model.save(f"{folder}/model.pt")
        here = GraphAdapter.load(f"{folder}/model.pt", "cpu")
    np.testing.assert_allclose(here.predict_proba(target), model.predict_proba(target), atol=1e-3)


def transpose(_):
    matrix = sp.random(7, 9, 0.3, "csr", random_state=0)
    flipped = Operator.from_scipy(matrix, DEVICE, torch.float64).T
    np.testing.assert_array_equal(flipped.to_scipy().toarray(), matrix.T.toarray())


def use_guided(model):
    with patch.multiple(batches, _MEASURED=0, _STEADY=2):
        use(model)


def walks_are_right(_):
    """Against the dense polynomial, on a graph with weights and an isolated node."""
    edges = np.array([[0, 0, 0, 1, 2, 4], [1, 2, 3, 2, 4, 5]])
    case, x = (edges, np.array([1, 0.2, 3, 2, 0.5, 4]), 7), normal(7, 2)
    a = dense_operators(case)[0]
    exact = sum(w * np.linalg.matrix_power(a, k) for k, w in enumerate(pagerank_weights(0.2, 3)))
    roots = Roots(build(case).with_features(x).to(DEVICE), np.array([0, 3, 5, 6]), 40_000, seed=0)
    torch.manual_seed(0)
    found = propagated(APPNP(3, 0.2), lambda part: part.x, roots).cpu()
    np.testing.assert_allclose(found, (exact @ x.float().numpy())[roots.nodes], atol=0.02)


def traffic(model):
    """A step reads nothing back, and sends its roots, but neither their walks nor features."""
    marks = []
    model.set_params(device="sim", params__epochs=4, params__batch_nodes=100, params__warmup=0)
    model.fit(*shifted_pair(400, 16), [lambda _: marks.append(TRAFFIC.copy())])
    step = marks[2] - marks[1]
    assert step["reads"] == 0, step
    assert 200 <= step["sent"] < 2000, step  # the walks alone would be 6,600 numbers


def cases():
    names = REGISTRY.names
    yield from ((name, use, tiny(name)) for name in METHODS)
    yield from ((name, use, tiny("plain", name)) for name in names("backbone"))
    yield from ((name, use, tiny("plain", align=name)) for name in names("alignment"))
    yield from ((name, use, tiny("plain", features=name)) for name in names("encoding"))
    for key, kind in (("select", "rule"), ("transform", "transform")):
        yield from ((name, use, tiny("plain").set_params(**{key: name})) for name in names(kind))
    yield from ((name, use_in_setting, tiny(name, gate=0)) for name in SOURCE_FREE)
    yield from ((name, use_in_setting, tiny("auto", head=name)) for name in names("head"))
    yield "walks", use, tiny("auto", "gprgnn", sampling="batches")
    yield "guided walks", use_guided, tiny("plain", sampling="batches")
    yield "walks' mean", walks_are_right, None
    for name in ("plain", "cp-plus"):
        yield f"traffic of {name}", traffic, tiny(name, sampling="batches")
    yield "batches of edges", use_in_setting, tiny("auto", head="edge", sampling="batches")
    yield "transposition", transpose, None
    yield "subgraphs", use, tiny("gcn", sampling="batches")
    yield "sources", lambda model: use_in_setting(model, 2), tiny("plain")
    yield "misplaced", lambda _: torch.ones(2, device=DEVICE) + torch.ones(2), None


if __name__ == "__main__":
    resolve, failures = estimator.resolve_device, {}
    estimator.resolve_device = predictor.resolve_device = lambda name: (
        DEVICE if name == "sim" else resolve(name)
    )
    torch.autograd.set_multithreading_enabled(False)
    for case, check, subject in cases():
        try:
            with Constructors(), Operations():
                check(subject)
        except Exception:
            failures[case] = traceback.format_exc(-4)
    json.dump(failures, sys.stdout, indent=1)
