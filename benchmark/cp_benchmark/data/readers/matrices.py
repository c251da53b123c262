"""Graphs stored as arrays: MATLAB files and NumPy archives."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from cp_benchmark.data.dataset import Dataset, assemble, numbered_labels
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.readers.text import check_size
from cp_plugins.errors import CpgdaError, InputError
from cp_plugins.graph import inputs
from cp_plugins.graph.labels import positions


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except CpgdaError:
        raise
    except Exception as error:  # these libraries raise a dozen types for a damaged file
        raise InputError(f"{path}: not a readable {kind} file, or cut off ({error})") from None


def _set_labels(dataset: Dataset, y: Any) -> None:
    nodes = dataset.graph.num_nodes
    y = y.toarray() if sp.issparse(y) else np.asarray(y)
    if y.ndim == 2 and len(y) == nodes and y.shape[1] > 1:
        counts = np.count_nonzero(y, axis=1)
        if several := int((counts > 1).sum()):
            dataset.notes.append(f"{several:,} nodes have several labels; the first is kept")
        y = np.where(counts > 0, y.argmax(1), -1)
    if y.dtype.kind in "US" and y.size == nodes:
        text = y.ravel().astype(str)
        classes = sorted(set(text.tolist()) - {""}, key=natural)
        dataset.labels = pd.Categorical.from_codes(positions(text, classes).clip(-1), classes)
    else:
        dataset.labels = numbered_labels(
            inputs.labels(SimpleNamespace(y=y.ravel()), nodes, "labels")
        )


def _from_adjacency(name: str, x: Any, adjacency: Any) -> Dataset:
    entries = sp.coo_array(adjacency)
    nodes = entries.shape[0] if x is None else x.shape[0]
    if entries.shape != (nodes, nodes):
        raise InputError(f"the adjacency matrix is {entries.shape}, but there are {nodes} nodes")
    entries.eliminate_zeros()
    return assemble(name, x, nodes, np.stack([entries.row, entries.col]), entries.data)


def read_mat(name: str, path: Path) -> Dataset:
    """``network``, and optionally ``attrb`` and ``group``, each dense or sparse."""
    with _reading(path, "MATLAB (up to v7.2)"):
        check_size(path, path.stat().st_size)
        content = scipy.io.loadmat(path, variable_names=("attrb", "network", "group"))
        if "network" not in content:
            raise InputError("it has no variable 'network' (expected attrb, network and group)")
        for matrix in filter(sp.issparse, content.values()):
            matrix.tocsc().check_format(full_check=True)
        dataset = _from_adjacency(name, content.get("attrb"), content["network"])
        if "group" in content:
            _set_labels(dataset, content["group"])
    return dataset


def _array(archive: Mapping[str, Any], names: tuple[str, ...], stem: str = "") -> Any:
    """The first of these arrays, or the CSR matrix stored in parts under ``stem``."""
    for name in names:
        if name in archive:
            return archive[name]
    for prefix in (f"{stem}_", f"{stem}_matrix."):
        if f"{prefix}indptr" in archive:
            parts = tuple(archive[prefix + part] for part in ("data", "indices", "indptr"))
            matrix = sp.csr_array(parts, tuple(archive[f"{prefix}shape"]))
            matrix.check_format(full_check=True)
            return matrix
    return None


def read_npz(name: str, path: Path) -> Dataset:
    """Features, edges and labels under PyG's names or the usual others."""
    with _reading(path, ".npz"):
        with zipfile.ZipFile(path) as packed:
            check_size(path, sum(member.file_size for member in packed.infolist()) // 2)
        with np.load(path, allow_pickle=False) as archive:
            x = _array(archive, ("x", "features", "attrb", "node_features"), "attr")
            y = _array(archive, ("y", "labels", "group", "node_labels"))
            ends = _array(archive, ("edge_index", "edges"))
            if ends is not None:
                ends = (
                    ends.T
                    if ends.shape[-1] == 2 and (len(ends) != 2 or "edges" in archive)
                    else ends
                )
                nodes = len(y) if y is not None else int(ends.max(initial=0)) + 1
                nodes = nodes if x is None else x.shape[0]
                dataset = assemble(name, x, nodes, ends, _array(archive, ("edge_weight",)))
            elif (adjacency := _array(archive, ("adj", "adjacency", "network"), "adj")) is not None:
                dataset = _from_adjacency(name, x, adjacency)
            else:
                raise InputError(f"it has no edge_index or adj, only {', '.join(archive)}")
        if y is not None:
            _set_labels(dataset, y)
    return dataset
