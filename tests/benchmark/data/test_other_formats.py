import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import save_npz

from cp_benchmark.data.readers import load
from cp_plugins import InputError


def assert_same(dataset, data):
    assert dataset.graph.fingerprint == data.graph.fingerprint
    np.testing.assert_array_equal(dataset.labels.codes, data.y)


@pytest.mark.parametrize("store", [sp.csc_array, np.asarray])
def test_mat_files_and_pygdas_blog_layout(store, pair, tmp_path):
    data, path = pair[0], tmp_path / "raw" / "Blog1.mat"
    path.parent.mkdir()
    parts = {
        "attrb": data.graph.matrix,
        "network": data.graph.links.toarray(),
        "group": np.eye(3)[data.y],
    }
    scipy.io.savemat(path, {name: store(part.astype(float)) for name, part in parts.items()})
    assert_same(load(path), data)
    assert_same(load(tmp_path), data)


def test_npz_files(pair, tmp_path):
    data, links = pair[0], pair[0].graph.links
    assert_same(load(save_npz(tmp_path / "a.npz", data)), data)
    parts = {f"adj_{name}": getattr(links, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(
        tmp_path / "b.npz",
        features=data.graph.matrix,
        labels=np.array(list("abc"))[data.y],
        **parts,
    )
    assert_same(load(tmp_path / "b.npz"), data)


def test_pickles_are_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "g.npz", x=np.array([Trap()]))
    (tmp_path / "g.pt").touch()
    for name in ("g.npz", "g.pt"):
        with pytest.raises(InputError, match=r"(?i)pickle"):
            load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["g.npz", "g.mat"])
def test_a_truncated_archive(name, pair, tmp_path):
    save_npz(tmp_path / "g.npz", pair[0])
    scipy.io.savemat(tmp_path / "g.mat", {"network": pair[0].graph.links.toarray()})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with pytest.raises(InputError, match=f"{name}: not a readable"):
        load(tmp_path / name)


def test_pygdas_twitch_layout(tmp_path):
    (tmp_path / "musae_X_edges.csv").write_text("from,to\n0,2\n")
    (tmp_path / "musae_X_features.json").write_text(json.dumps({"1": [5, 5], "0": [], "2": [3169]}))
    (tmp_path / "musae_X_target.csv").write_text(
        "id,mature,new_id\n70,True,2\n80,False,0\n90,True,1\n"
    )
    dataset = load(tmp_path)
    assert list(dataset.labels) == ["0", "1", "1"]
    assert dict(dataset.graph.matrix.todok()) == {(1, 5): 1, (2, 3169): 1}
    assert dataset.graph.links[2, 0] == 1


@pytest.mark.parametrize(
    ("edges", "labels"),
    [("0,1\n0,2\n", "1\n0\n0\n"), ("50 7\n50 9\n", "node label\n50 1\n7 0\n9 0\n")],
)
def test_pygdas_airport_layout(edges, labels, tmp_path):
    (tmp_path / "X_edgelist.txt").write_text(edges)
    (tmp_path / "X_labels.txt").write_text(labels)
    dataset = load(tmp_path)
    assert (list(dataset.graph.matrix.indices), list(dataset.labels)) == (
        [2, 1, 1],
        ["1", "0", "0"],
    )
    (tmp_path / "X_edgelist.txt").write_text(edges + "3,4\n")
    with pytest.raises(InputError, match="line 3: unknown node 3"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("edgelist", "NaN,1\n0,1\n", "line 1: expected whole"),
        ("edgelist", "#N/A,1\n0,1\n", "line 1: expected numbers"),
        ("docs", "1,,0\n0,,1\n", "line 1: expected numbers"),
        ("docs", "1,0\n0", "line 2: expected 2 numbers"),
        ("labels", "0\n", "1 labels, but"),
    ],
)
def test_a_damaged_citation_layout_is_not_misread(file, content, message, tmp_path):
    files = {"docs": "1,0\n0,1\n", "edgelist": '"0";1.0\n', "labels": "0\n1\n"}
    for name, text in files.items():
        (tmp_path / f"G_{name}.txt").write_text(text)
    assert load(tmp_path).graph.num_edges == 1
    (tmp_path / f"G_{file}.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("ids", [[0, 1, 2], [7, 8, 9], [9, 7, 8], [1, 2, 4]])
def test_whole_numbers_name_their_rows_whether_or_not_they_count_them(ids, tmp_path):
    pd.DataFrame({"id": ids, "x": [1.0, 2, 3]}).to_parquet(tmp_path / "nodes.parquet")

    def links_to(end):
        edges = pd.DataFrame({"source": ids[:2], "target": [ids[2], end]})
        edges.to_parquet(tmp_path / "edges.parquet")
        return load(tmp_path).graph.links.toarray().tolist()

    assert links_to(ids[2]) == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    for outside in (min(ids) - 1, max(ids) + 1):
        with pytest.raises(InputError, match=f"unknown node '?{outside}"):
            links_to(outside)
