"""Graphs stored as arrays: MATLAB files and NumPy archives."""

import inspect
import math
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from cp_benchmark.data.dataset import Dataset, assemble, named, numbered_labels, table_of
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.readers.classes import MAX_CLASSES
from cp_benchmark.data.readers.text import check_size, reading
from cp_plugins.errors import InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import inputs, pyg
from cp_plugins.graph.labels import positions

# The usual keys, best first: PyG's, OGB's, gnn-benchmark's and those of MATLAB collections.
_KEYS = {
    "features": "attrb x features node_features node_feat attr_matrix attr attributes attribute "
    "feature feat feats fea node_attr",
    "labels": "group y labels node_labels label node_label gnd class classes target",
    "edges": "edge_index edges edge_list edgelist",
    "adjacency": "network adj adjacency adj_matrix a net homo w g graph",
    "weights": "edge_weight edge_weights weights weight",
    "edge features": "edge_feat edge_attr",
    "edge labels": "edge_label edge_labels edge_y",
    "nodes": "num_nodes num_nodes_list",
    "ids": "node_names node_ids node_id ids",
    "feature names": "attr_names feature_names",
    "class names": "class_names label_names",
    "mask": "train_mask train_masks train_idx idx_train",
}
FIRST_LABEL_KEPT = "first-label-kept"
SEVERAL = "nodes have several labels; the first is kept, unless --head is multilabel or edge"
_SPARE = 10**6  # nodes or features that a file may state without any entry for them


class _Arrays:
    """A file's arrays by role, in any letter case. It remembers which were taken."""

    def __init__(self, keys: Iterable[str], get: Callable[[str], Any], items: str) -> None:
        self.unread, self._get, self.items = sorted(keys, reverse=True), get, items

    def _key(self, name: str) -> str | None:
        return next((key for key in self.unread if key.lower() == name), None)

    def _pop(self, name: str) -> Any:
        if (key := self._key(name)) is None:
            raise InputError(f"it lacks {name}")
        self.unread.remove(key)
        return self._get(key)

    def sparse(self, prefix: str, form: str = "csr") -> Any:
        """A matrix stored in parts, or None."""
        parts = ("row", "col") if form == "coo" else ("indices", "indptr")
        if not self._key(prefix + parts[1]):
            return None
        data, *places = (self._pop(prefix + part) for part in ("data", *parts))
        shape = tuple(self._pop(f"{prefix}shape"))
        _check_count(max(shape), len(data) + len(places[1]), "rows or columns")
        if form == "coo":
            return sp.coo_array((data, tuple(places)), shape)
        return {"csr": sp.csr_array, "csc": sp.csc_array}[form]((data, *places), shape)

    def whole(self) -> Any:
        """The one matrix in a file of ``scipy.sparse.save_npz``."""
        if not self._key("format"):
            return None
        matrix = self.sparse("", str(self._pop("format").astype(str)))
        self.unread = [key for key in self.unread if key != "_is_array"]
        return matrix

    def take(self, role: str) -> Any:
        for name in _KEYS[role].split():
            if self._key(name):
                return self._pop(name)
            for prefix in (f"{name}_", f"{name}."):
                if (matrix := self.sparse(prefix)) is not None:
                    return matrix
        return None


def _check_count(count: int, entries: int, what: str) -> None:
    if count > _SPARE + 10 * entries:
        raise InputError(
            f"it would have {count:,} {what}, and holds only {entries:,} entries. Number them "
            "from 0 without gaps, or use tables, whose ids can be anything"
        )


def _checked(matrix: Any) -> Any:
    if sp.issparse(matrix) and matrix.format != "coo":
        matrix.check_format(full_check=True)
        _check_count(max(matrix.shape), matrix.nnz + len(matrix.indptr), "rows or columns")
    return matrix


def _texts(values: Any) -> np.ndarray:
    """MATLAB pads a column of text with spaces, and wraps each of a cell array's texts."""
    values = np.asarray(values).ravel()
    if values.dtype == object:
        values = np.array(["".join(map(str, np.ravel(cell))) for cell in values])
    return np.char.strip(
        np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(str)
    )


def _names(values: Any, count: int, what: str) -> np.ndarray | None:
    if values is None:
        return None
    if len(texts := _texts(values)) != count or len(set(texts)) < count:
        raise InputError(f"it needs {count:,} different {what}, and has {len(set(texts)):,}")
    return texts


def _set_labels(dataset: Dataset, y: Any, names: Any) -> None:
    nodes = dataset.graph.num_nodes
    if y.ndim == 2 and y.shape[0] == nodes and y.shape[1] > MAX_CLASSES:
        raise InputError(f"it has {y.shape[1]:,} classes; the limit is {MAX_CLASSES:,}")
    if sp.issparse(y) and nodes not in y.shape:
        raise InputError(f"the labels' matrix is {y.shape}, but there are {nodes} nodes")
    y = y.toarray() if sp.issparse(y) else y
    if y.ndim == 2 and len(y) == nodes and y.shape[1] > 1:
        counts = np.count_nonzero(y > 0, axis=1)
        if several := int((counts > 1).sum()):
            dataset.notes.append(Finding(f"{several:,} {SEVERAL}", FIRST_LABEL_KEPT, "note"))
        texts = _texts(names) if np.size(names) == y.shape[1] else map(str, range(y.shape[1]))
        blank = ~(y >= 0).all(1, keepdims=True)
        dataset.label_sets = list(map(str, texts)), np.where(blank, -1, y > 0).astype(np.int8)
        y = np.where(counts > 0, np.nan_to_num(y).argmax(1), -1)
    if y.dtype.kind in "USO" and y.size == nodes:
        text = _texts(y)
        classes = sorted(set(text.tolist()) - {""}, key=natural)
        dataset.labels = pd.Categorical.from_codes(positions(text, classes).clip(-1), classes)
        return
    if dataset.keep_raw(y):
        return
    numbers = inputs.labels(SimpleNamespace(y=y.ravel()), nodes, "labels")
    dataset.labels = numbered_labels(numbers)
    if names is not None and dataset.labels is not None:
        names, dataset.numbered_as = _texts(names), dataset.classes
        first = int(numbers.max() == len(names) and not (numbers == 0).any())
        if numbers.max() - first >= len(names):
            raise InputError(f"it has the class {numbers.max()}, and only {len(names)} class names")
        spelt = [str(names[int(number) - first]) for number in dataset.classes]
        dataset.labels = dataset.labels.rename_categories(spelt)


def _from_adjacency(name: str, x: Any, adjacency: Any) -> Dataset:
    entries = sp.coo_array(adjacency)
    nodes = entries.shape[0] if x is None else x.shape[0]
    if entries.shape != (nodes, nodes):
        raise InputError(f"the adjacency matrix is {entries.shape}, but there are {nodes} nodes")
    entries.eliminate_zeros()
    return assemble(name, x, nodes, np.stack([entries.row, entries.col]), entries.data)


def _from_edges(name: str, x: Any, y: Any, ends: np.ndarray, arrays: _Arrays) -> Dataset:
    if ends.dtype.kind == "f" and (ends % 1 == 0).all():
        ends = ends.astype(np.int64)
    counts = [int(np.sum(stated))] if (stated := arrays.take("nodes")) is not None else []
    if np.size(stated) > 1:
        raise InputError(f"it holds {np.size(stated):,} graphs, and one was expected")
    counts += [x.shape[0]] if x is not None else []
    if len(set(counts)) > 1:
        raise InputError(f"it states {counts[0]:,} nodes, and has features for {counts[1]:,}")
    if y is not None:
        counts.append(y.shape[-1] if y.shape[0] == 1 else y.shape[0])
    nodes = counts[0] if counts else int(ends.max(initial=0)) + 1
    _check_count(nodes, ends.size + sum(part.size for part in (x, y) if part is not None), "nodes")
    notes, weights = [], arrays.take("weights")
    if ends.size and ends.max() == nodes and ends.min() > 0:
        ends, notes = ends - 1, ["the edges number the nodes from 1"]
    if weights is None and (features := arrays.take("edge features")) is not None:
        if pyg.are_weights(features, ends.shape[-1]):
            weights = features
        else:
            notes.append("ignored the edges' features, which are not one positive weight each")
    dataset = assemble(name, x, nodes, ends, None if weights is None else weights.ravel())
    dataset.notes += notes
    if arrays.items == "edges":
        labels = arrays.take("edge labels")
        given = SimpleNamespace(y=labels if labels is None else labels.ravel())
        if labels is not None:
            labels = named(*inputs.named_labels(given, ends.shape[1], "the edges"))
        dataset.graph = dataset.graph.with_items(pairs=ends.astype(np.int64))
        dataset.items = table_of(name, ends.shape[1], labels)
    return dataset


def _read(name: str, arrays: _Arrays) -> Dataset:
    keys, in_rows = list(arrays.unread), "edge_index" not in map(str.lower, arrays.unread)
    x, y = _checked(arrays.take("features")), _checked(arrays.take("labels"))
    if (ends := arrays.take("edges")) is not None:
        ends = ends.T if ends.shape[-1] == 2 and (len(ends) != 2 or in_rows) else ends
        dataset = _from_edges(name, x, y, ends, arrays)
    elif (matrix := arrays.take("adjacency")) is not None or (matrix := arrays.whole()) is not None:
        dataset = _from_adjacency(name, x, _checked(matrix))
    else:
        raise InputError(f"it has no edge_index, adj or network, only {', '.join(sorted(keys))}")
    if y is not None:
        _set_labels(dataset, y, arrays.take("class names"))
    dataset.ids = _names(arrays.take("ids"), dataset.graph.num_nodes, "node names")
    if (
        x is not None
        and (names := _names(arrays.take("feature names"), x.shape[1], "feature names")) is not None
    ):
        dataset.feature_names = names.tolist()
    if (mask := arrays.take("mask")) is not None:
        dataset.train_mask = (
            mask.T if mask.ndim == 2 and len(mask) != dataset.graph.num_nodes else mask
        )
    if arrays.unread:
        dataset.notes.append(f"left unread: {', '.join(sorted(arrays.unread)[:20])}")
    return dataset


def load_mat(path: Path) -> dict[str, Any]:
    """SciPy asks, from version 1.15, which kind of sparse container is wanted."""
    asks = "spmatrix" in inspect.signature(scipy.io.loadmat).parameters
    return scipy.io.loadmat(path, **({"spmatrix": True} if asks else {}))


def read_mat(name: str, path: Path, items: str = "nodes") -> Dataset:
    with reading(path, "MATLAB (up to v7.2)"):
        listed = scipy.io.whosmat(path)
        sizes = (math.prod(shape) for _, shape, kind in listed if kind not in ("sparse", "logical"))
        check_size(path, max(path.stat().st_size, sum(sizes)))
        content = {k: v for k, v in load_mat(path).items() if not k.startswith("__")}
        for key, value in list(content.items()):  # a struct's fields count as variables
            if value.dtype.names and value.size == 1:
                content = {field: value[field].item() for field in value.dtype.names} | content
                del content[key]
        return _read(name, _Arrays(content, content.__getitem__, items))


def _is_pickled(packed: zipfile.ZipFile, key: str) -> bool:
    with packed.open(f"{key}.npy") as member:
        return b"|O" in member.read(256).partition(b"\n")[0]


def read_npz(name: str, path: Path, items: str = "nodes") -> Dataset:
    """Pickled arrays are never opened. They are refused if they hold the graph itself."""
    with reading(path, ".npz"), zipfile.ZipFile(path) as packed:
        check_size(path, sum(member.file_size for member in packed.infolist()) // 2)
        keys = [name.removesuffix(".npy") for name in packed.namelist() if name.endswith(".npy")]
        pickled = [key for key in keys if _is_pickled(packed, key)]
        needed = " ".join(_KEYS[role] for role in ("features", "labels", "edges", "adjacency"))
        if wrong := [key for key in pickled if key.lower() in needed.split()]:
            raise InputError(
                f"{wrong[0]} is pickled, and is never opened: save it as numbers or str"
            )
        with np.load(path, allow_pickle=False) as archive:
            dataset = _read(name, _Arrays(set(keys) - set(pickled), archive.__getitem__, items))
    if pickled:
        dataset.notes.append(f"left unread, since they are pickled: {', '.join(pickled[:20])}")
    return dataset
