"""One small graph, as other programs write it."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from tables import customers, save

from cp_benchmark import label
from cp_benchmark.data.readers import ReadOptions, load
from cp_plugins import InputError

NODES = "id,label,size\n1,a,0.5\n2,b,1.5\n3,a,2.5\n"
EDGES = "source,target\n1,2\n2,3\n"
PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
X, Y, ENDS = np.array([[0.5], [1.5], [2.5]]), np.array([0, 1, 0]), np.array([[0, 1], [1, 2]])


def read(folder, options=None, **files):
    named = {"nodes": NODES, "edges": EDGES} | files
    for stem, text in named.items():
        if text is not None:
            (folder / f"{stem}.csv").write_text(text, encoding="utf-8")
    return load(folder, ReadOptions(**options or {}))


def check(dataset):
    assert list(dataset.node_ids) == ["1", "2", "3"] and list(dataset.labels) == ["a", "b", "a"]
    assert [list(column) for column in dataset.columns.values()] == [[0.5, 1.5, 2.5]]
    assert dataset.graph.links.toarray().tolist() == PATH


@pytest.mark.parametrize(
    "files",
    [
        {"edges": "Source,Target,Type,Id,Label\n1,2,Undirected,0,\n2,3,Undirected,1,\n"},
        {"nodes": "Id,Label,Class,size\n1,Ann,a,0.5\n2,Bo,b,1.5\n3,Cy,a,2.5\n"},
        {"nodes": NODES.replace("id", "node_id"), "edges": "src_id,dst_id\n1,2\n2,3\n"},
        {
            "nodes": "pid:ID(P),label,size:float,:LABEL\n1,a,0.5,P\n2,b,1.5,P\n3,a,2.5,P\n",
            "edges": ":START_ID(P),:END_ID(P),:TYPE\n1,2,KNOWS\n2,3,KNOWS\n",
        },
        {"edges": "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n"},
        {"edges": "% a comment\n1 2\n# another\n2 3\n"},
        {"edges": "1,2\n2,3\n"},
        {"edges": "_c0,_c1\n1,2\n2,3\n"},
    ],
)
def test_other_programs_tables(files, tmp_path):
    check(read(tmp_path, **files))


@pytest.mark.parametrize("form", ["index", "partitions", "parts"])
def test_folders_of_parts_and_indices(form, tmp_path):
    nodes = pd.DataFrame({"id": [1, 2, 3], "label": list("aba"), "size": X[:, 0]})
    if form == "index":
        nodes.set_index("id").rename_axis(None).to_parquet(tmp_path / "nodes.parquet")
    elif form == "partitions":
        nodes.to_parquet(tmp_path / "nodes.parquet", partition_cols=["id"], index=False)
    else:
        (tmp_path / "nodes").mkdir()
        (tmp_path / "nodes" / "_SUCCESS").touch()
        for k, part in enumerate((nodes[:2], nodes[2:])):
            part.to_csv(tmp_path / "nodes" / f"part-{k}.csv", index=False)
    (tmp_path / "edges.txt.gz").write_bytes(gzip.compress(b"1\t2\n2\t3\n"))
    check(load(tmp_path))


@pytest.mark.parametrize("form", ["graphml", "gexf"])
def test_xml(form, tmp_path):
    graph = nx.path_graph([1, 2, 3])
    for node, name, size in zip(graph, "aba", X[:, 0].tolist(), strict=True):
        graph.nodes[node].update({"class": name, "size": size})
    getattr(nx, f"write_{form}")(graph, path := tmp_path / f"g.{form}")
    check(load(path))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=form):
        load(path)


def parts(prefix, matrix):
    matrix = sp.csr_array(matrix)
    return {f"{prefix}{k}": getattr(matrix, k) for k in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize(
    ("suffix", "arrays"),
    [
        ("npz", {"edge_index": ENDS, "node_feat": X, "node_label": Y, "num_nodes_list": [3]}),
        ("npz", {**parts("adj_", PATH), **parts("attr_", X), "labels": Y}),
        ("npz", {**parts("adj_matrix.", PATH), "attr_matrix": X, "Labels": Y}),
        ("mat", {"Network": sp.csc_array(PATH), "Attributes": X, "Label": Y[:, None] + 1}),
        ("mat", {"W": np.array(PATH), "fea": X, "gnd": Y}),
    ],
)
def test_array_layouts(suffix, arrays, tmp_path):
    path, arrays = tmp_path / f"g.{suffix}", arrays | {"year": Y}
    np.savez(path, **arrays) if suffix == "npz" else scipy.io.savemat(path, arrays)
    dataset = load(path)
    assert dataset.graph.links.toarray().tolist() == PATH
    assert np.array_equal(dataset.graph.matrix, X) and np.array_equal(dataset.labels.codes, Y)
    assert "left unread: year" in dataset.notes


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"edge_index": np.array([[0], [10**9]])}, "1,000,000,001 nodes"),
        ({"edge_index": ENDS, "y": np.arange(1500)}, "1,500 classes"),
    ],
)
def test_limits_hold_for_arrays(arrays, message, tmp_path):
    np.savez(tmp_path / "g.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "g.npz")


def test_what_is_a_label(tmp_path):
    nodes = "id,label\n1,caf\u00e9\n2,cafe\u0301\n3,-1\n"
    assert any("--unlabelled=-1" in note for note in read(tmp_path, nodes=nodes).notes)
    assert read(tmp_path, {"unlabelled": -1}, nodes=nodes).labels.codes.tolist() == [0, 0, -1]
    names = read(tmp_path, nodes="id,label\n" + "".join(f"{k},n{k}\n" for k in range(12)))
    assert names.labels is None and "differs in every row" in names.notes[0]


def test_edges_to_unknown_nodes_can_be_dropped(tmp_path):
    with pytest.raises(InputError, match="--drop-unknown"):
        read(tmp_path, edges=EDGES + "3,9\n")
    check(dataset := read(tmp_path, {"drop_unknown": True}, edges=EDGES + "3,9\n"))
    assert "dropped 1 edges to unknown nodes, first on line 4" in dataset.notes[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("1\u00a0200", "3\u202f000.5", "7"), [1200, 3000.5, 7]),
        ("YNy", [1, 0, 1]),
        ("tff", [1, 0, 0]),
    ],
)
def test_thousands_and_flags(cells, values, tmp_path):
    nodes = "id,v\n" + "".join(f"{k},{cell}\n" for k, cell in enumerate(cells, 1))
    assert read(tmp_path, nodes=nodes).columns["v"].tolist() == values


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (NODES.replace("size\n", "size\n,,kg\n"), "line 2.*units"),
        (NODES + "Sum,,4.5\n", "line 5.*totals"),
    ],
)
def test_units_and_totals_are_named(nodes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, nodes=nodes)


def test_a_train_mask_column_can_be_honoured(tmp_path):
    nodes, edges = customers(0, 60)
    nodes["train_mask"] = nodes.index < 40
    source, target = save(tmp_path, (nodes, edges)), customers(1, 40)
    assert "20 source labels outside train_mask" in label(source, target).warnings[0]
    assert label(source, target, params={"train_mask": True}).result["held_out"]["scored"] == 8
