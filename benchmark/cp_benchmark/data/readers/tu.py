"""Sets of graphs in the layout of TUDataset (Morris et al. 2020), as a folder or a zip."""

import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from cp_benchmark.data.dataset import Dataset, Values, assemble, named, table_of
from cp_benchmark.data.readers.published import read_numbers
from cp_benchmark.data.readers.text import check_size, reading
from cp_plugins.errors import InputError
from cp_plugins.graph.items import induced

_MARK = "_graph_indicator.txt"
_UNREAD = ("graph_attributes", "edge_labels", "edge_attributes")
_PARTS = ("A", "graph_indicator", "graph_labels", "node_labels", "node_attributes", *_UNREAD)


def _rows(path: Path, count: int, what: str, whole: bool) -> list[np.ndarray]:
    """The file's columns, if it exists."""
    if not path.is_file():
        return []
    if len(values := read_numbers(path, whole=whole)[0]) != count:
        raise InputError(f"{path} has {len(values):,} rows, but there are {count:,} {what}")
    return list(values.T)


def _columns(values: list[np.ndarray], name: str, numeric: bool) -> dict[str, Values]:
    cells = values if numeric else [named(*np.unique(v, return_inverse=True)) for v in values]
    return {f"{name}_{k}" if values[1:] else name: column for k, column in enumerate(cells, 1)}


def _read(name: str, indicator: Path) -> Dataset:
    stem = indicator.name.removesuffix(_MARK)
    files = {part: indicator.with_name(f"{stem}_{part}.txt") for part in _PARTS}
    if not files["A"].is_file():
        raise InputError(f"{indicator.parent} has no {files['A'].name}")
    ids, members = np.unique(read_numbers(indicator, 1)[0].ravel(), return_inverse=True)
    (pairs, lines), nodes = read_numbers(files["A"], 2), len(members)
    if (outside := ((pairs < 1) | (pairs > nodes)).any(1)).any():
        line = lines[outside.argmax()]
        raise InputError(f"{files['A']}, line {line}: the nodes are numbered 1 to {nodes:,}")
    if (across := np.ptp(members[pairs - 1], axis=1) > 0).any():
        raise InputError(f"{files['A']}, line {lines[across.argmax()]}: the edge joins two graphs")
    dataset = assemble(name, None, nodes, pairs.T - 1)
    dataset.graph = dataset.graph.with_items(members=members)
    dataset.columns = {
        **_columns(_rows(files["node_labels"], nodes, "nodes", True), "node_label", False),
        **_columns(_rows(files["node_attributes"], nodes, "nodes", False), "attribute", True),
    }
    labels = _columns(_rows(files["graph_labels"], len(ids), "graphs", True), "label", False)
    if len(labels) > 1:
        raise InputError(f"{files['graph_labels']} has {len(labels)} labels for each graph")
    dataset.items = table_of(name, len(ids), labels.get("label"), ids.astype(str))
    if unread := [files[part].name for part in _UNREAD if files[part].is_file()]:
        dataset.notes.append(f"left unread: {', '.join(unread)}")
    return dataset


def read_folder(name: str, root: Path) -> Dataset | None:
    """The one set in the folder, or where PyG puts it below; None if there is none."""
    patterns = (f"{above}[!.]*{_MARK}" for above in ("", "*/", "*/raw/"))
    found = next(filter(None, (sorted(root.glob(pattern)) for pattern in patterns)), [])
    if len(found) > 1:
        raise InputError(f"{root} holds several sets: {', '.join(path.name for path in found)}")
    return _read(name, found[0]) if found else None


def read_zip(name: str, path: Path) -> Dataset:
    with TemporaryDirectory() as folder:
        with reading(path, "zip"), zipfile.ZipFile(path) as packed:
            check_size(path, sum(member.file_size for member in packed.infolist()))
            for member in packed.namelist():
                file = Path(folder, PurePosixPath(member.replace("\\", "/")).name)
                if file.name.endswith(tuple(f"_{part}.txt" for part in _PARTS)):
                    if file.exists():
                        raise InputError(f"it holds {file.name} twice")
                    file.write_bytes(packed.read(member))
        try:
            dataset = read_folder(name, Path(folder))
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from None
    if dataset is None:
        raise InputError(f"{path} has no NAME{_MARK}. Unpack any other kind of graph first")
    return dataset


def half(dataset: Dataset, dense: bool) -> Dataset:
    """By density, with any odd graph in the dense half. Only the nodes' labels are features."""
    graph, items = dataset.graph, dataset.rows
    assert graph.members is not None and items.labels is not None and dataset.columns is not None
    sizes = np.bincount(graph.members)
    density = np.bincount(graph.members, np.diff(graph.links.indptr)) / (sizes * (sizes - 1)).clip(
        1
    )
    rows = np.sort(np.split(np.argsort(density, kind="stable"), [len(sizes) // 2])[dense])
    nodes = np.flatnonzero(np.isin(graph.members, rows))
    return replace(
        dataset,
        graph=induced(graph, nodes, rows),
        columns={"node_label": dataset.columns["node_label"][nodes]},
        items=table_of(dataset.name, len(rows), items.labels[rows], items.node_ids[rows]),
    )
