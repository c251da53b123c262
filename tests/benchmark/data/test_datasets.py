import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from cp_benchmark.data import download
from cp_benchmark.data.readers import load
from cp_benchmark.data.task import load_task
from cp_benchmark.runs import runner
from cp_plugins import Config, InputError

NAME = "airport/file.txt"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The path of a file on a local server, which stands in for the published one."""
    (tmp_path / "www").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(download.ADDRESSES, "airport", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(download.CHECKSUMS, NAME, hashlib.sha256(b"content").hexdigest())
        monkeypatch.setenv("CPGDA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("CPGDA_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "www" / "file.txt"
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    served.write_bytes(b"content")
    (path,) = download.fetch([NAME])
    served.unlink()
    assert download.fetch([NAME]) == [path]
    assert path.read_bytes() == b"content"


@pytest.mark.parametrize(("content", "cause"), [(None, "HTTP 404"), (b"cont", "checksum")])
def test_a_bad_download_leaves_no_file(served, content, cause):
    if content:
        served.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        download.fetch([NAME])
    assert not [path for path in download.cache_folder().rglob("*") if path.is_file()]


def test_without_a_network_the_error_says_what_to_put_where(served, monkeypatch, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setitem(download.ADDRESSES, "airport", address)
        message = cli.fails("data", "airport-usa")
    for part in (
        f"{address}/usa-airports.edgelist",
        "labels-usa",
        "CPGDA_DATA",
        str(download.cache_folder()),
    ):
        assert part in message


def test_the_data_folder_comes_first_and_is_verified(served, tmp_path):
    local = tmp_path / "data" / NAME
    local.parent.mkdir(parents=True)
    local.write_bytes(b"content")
    assert download.fetch([NAME]) == [local]
    local.write_bytes(b"changed")
    with pytest.raises(InputError, match="checksum"):
        download.fetch([NAME])


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "loops", "features", "classes"),
    [
        ("acmv9", 9360, 15602, 46, 6775, 5),
        ("citationv1", 8935, 15113, 15, 6775, 5),
        ("dblpv7", 5484, 8130, 13, 6775, 5),
        ("twitch-de", 9498, 153138, 0, 3170, 2),
        ("twitch-en", 7126, 35324, 0, 3170, 2),
    ],
)
def test_table_5(real, name, nodes, edges, loops, features, classes):
    """The paper counts self-loops, which are dropped here."""
    dataset = real(name)
    graph = dataset.graph
    assert (graph.num_nodes, graph.num_edges + loops, graph.num_features) == (
        nodes,
        edges,
        features,
    )
    assert len(dataset.classes) == classes
    assert (f"dropped {loops} self-loops" in dataset.notes) == (loops > 0)


def test_airports_share_one_width(real):
    graphs = [real(f"airport-{place}").graph for place in ("brazil", "europe", "usa")]
    assert [(g.num_nodes, g.num_features) for g in graphs] == [(131, 239), (399, 239), (1190, 239)]
    np.testing.assert_array_equal(graphs[2].matrix.indices, np.diff(graphs[2].links.indptr))


@pytest.mark.slow
def test_the_main_job(real):
    task = load_task(real("dblpv7"), real("acmv9"))
    assert runner.run(task, Config()).result["micro_f1"] > 70


def export_csv(dataset, folder, rng):
    """With text ids, and rows and columns shuffled."""
    graph, links = dataset.graph, dataset.graph.links.tocoo()
    ids = np.array([f"paper-{k}" for k in range(graph.num_nodes)])
    order = rng.permutation(graph.num_features)
    digits = graph.matrix[:, order].astype(np.uint8).toarray() + ord("0")
    cells = np.stack([np.full_like(digits, ord(",")), digits], axis=2)
    folder.mkdir()
    with open(folder / "nodes.csv", "wb") as file:
        file.write(f"label,id,{','.join(f'word{k}' for k in order)}\n".encode())
        for row in rng.permutation(graph.num_nodes):
            file.write(f"{dataset.labels[row]},{ids[row]}".encode() + cells[row].tobytes() + b"\n")
    edges = pd.DataFrame({"target": ids[links.col], "source": ids[links.row]})
    edges.sample(frac=1, random_state=0).to_csv(folder / "edges.csv", index=False)
    return folder


def export_pygda(dataset, folder):
    raw, links = folder / "raw", dataset.graph.links.tocoo()
    raw.mkdir(parents=True)
    digits = dataset.graph.matrix.astype(np.uint8).toarray() + ord("0")
    cells = np.stack([digits, np.full_like(digits, ord(","))], axis=2)
    cells[:, -1, 1] = ord("\n")
    (raw / "G_docs.txt").write_bytes(cells.tobytes())
    np.savetxt(raw / "G_edgelist.txt", np.column_stack([links.row, links.col]), "%d", ",")
    np.savetxt(raw / "G_labels.txt", dataset.labels.codes, "%d")
    return folder


@pytest.mark.slow
def test_the_citation_graphs_survive_export_to_csv(real, tmp_path):
    originals, rng = [real("dblpv7"), real("acmv9")], np.random.default_rng(0)
    task = load_task(*(export_csv(d, tmp_path / d.name, rng) for d in originals))
    nodes = np.array([int(name.removeprefix("paper-")) for name in task.target_ids])
    acm = originals[1]
    assert (task.target.matrix != acm.graph.matrix[nodes]).nnz == 0
    assert (task.target.links != acm.graph.links[nodes][:, nodes]).nnz == 0
    np.testing.assert_array_equal(task.truth, acm.labels.codes[nodes])
    assert runner.run(task, Config()).result["micro_f1"] > 70


@pytest.mark.parametrize("name", ["dblpv7", "acmv9"])
def test_the_citation_graphs_survive_pygdas_layout(real, name, tmp_path):
    original = real(name)
    read = load(export_pygda(original, tmp_path))
    assert read.graph.fingerprint == original.graph.fingerprint
    assert list(read.labels) == list(original.labels)
