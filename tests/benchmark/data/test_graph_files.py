"""A path of six nodes, as programs for drawing graphs save it."""

import networkx as nx
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

from cp_benchmark import label
from cp_benchmark.data.readers import ReadOptions, load
from cp_plugins import InputError

NAMES, CLASSES, AGES = list("pqrstu"), list("ababab"), [31.0, 45, 27, 52, 38, 60]
NODES = pd.DataFrame({"id": NAMES, "class": CLASSES, "age": AGES})
EDGES = pd.DataFrame({"source": NAMES[:-1], "target": NAMES[1:]})


def drawn(**more):
    graph = nx.path_graph(NAMES)
    for k, node in enumerate(graph.nodes.values()):
        node.update({"class": CLASSES[k], "age": float(AGES[k])})
        node.update({name: values[k] for name, values in more.items()})
    return graph


def check(dataset):
    assert list(dataset.node_ids) == NAMES and list(dataset.labels) == CLASSES
    assert {name: list(column) for name, column in dataset.columns.items()} == {"age": AGES}
    assert sorted(zip(*dataset.graph.links.nonzero(), strict=True))[:3] == [(0, 1), (1, 0), (1, 2)]
    assert dataset.graph.num_edges == 5


def gexf(namespace="http://gexf.net/1.3", title="class", edge="", kind="double", age="{}"):
    nodes = "".join(
        f'<node id="{name}"><attvalues><attvalue for="0" value="{own}"/>'
        f'<attvalue for="1" value="{age.format(years)}"/></attvalues></node>'
        for name, own, years in zip(NAMES, CLASSES, AGES, strict=True)
    )
    edges = "".join(
        f'<edge source="{u}" target="{v}" {edge * (u == "p")}/>' for u, v in EDGES.to_numpy()
    )
    return (
        f'<gexf xmlns="{namespace}" version="1.3"><graph defaultedgetype="undirected">'
        f'<attributes class="node"><attribute id="0" title="{title}" type="string"/>'
        f'<attribute id="1" title="age" type="{kind}"/></attributes>'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


@pytest.mark.parametrize(
    "form",
    [{}, {"namespace": "http://www.gexf.net/1.3"}, {"title": "label"}, {"edge": 'type="directed"'}],
)
def test_gexf(form, tmp_path):
    (path := tmp_path / "g.gexf").write_text(gexf(**form))
    check(load(path))


def test_gexf_takes_lists_and_invents_no_classes(tmp_path):
    (path := tmp_path / "g.gexf").write_text(gexf(kind="listdouble", age="[{}, 1.5]"))
    assert list(load(path).labels) == CLASSES
    nx.write_gexf(nx.path_graph(NAMES), path)
    assert load(path).labels is None


@pytest.mark.parametrize(
    ("ending", "write"), [("gml", nx.write_gml), ("graphml", nx.write_graphml)]
)
def test_a_drawing_is_no_feature(ending, write, tmp_path):
    looks = dict.fromkeys(("r", "g", "b", "size", "x", "y"), range(6)) if ending != "gml" else {}
    write(drawn(**looks), path := tmp_path / f"g.{ending}")
    check(load(path))


def test_reader_options_hold_for_a_graph_file(tmp_path):
    graph = nx.convert_node_labels_to_integers(drawn(key=NAMES, noise=range(6)))
    nx.write_graphml(graph, path := tmp_path / "g.graphml")
    check(load(path, ReadOptions(id_column=["key"], ignore=["noise"])))


def test_a_workbook(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "g.xlsx") as book:
        NODES.to_excel(book, sheet_name="Nodes", index=False)
        EDGES.to_excel(book, sheet_name="Edges", index=False)
    check(load(path))


def test_cytoscapes_tables(tmp_path):
    nodes = NODES.rename(columns={"id": "name"})
    nodes = nodes.assign(SUID=range(70, 76), selected=False, **{"shared name": NAMES})
    names = EDGES.source + " (knows) " + EDGES.target
    edges = {"SUID": range(80, 85), "interaction": "knows", "name": names, "shared name": names}
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    pd.DataFrame(edges).to_csv(tmp_path / "edges.csv", index=False)
    check(load(tmp_path))


def test_a_delta_table_is_refused_by_name(tmp_path):
    NODES.to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "edges" / "_delta_log").mkdir(parents=True)
    EDGES.to_parquet(tmp_path / "edges" / "part-0.parquet")
    with pytest.raises(InputError, match="Delta"):
        load(tmp_path)


def test_pygs_containers_are_lists_of_graphs():
    ends = torch.tensor([[0, 1], [1, 2]])
    graphs = [Data(torch.full((3, 2), 1.0 * k), ends, y=torch.tensor([k % 2])) for k in range(6)]
    subset = torch.utils.data.Subset(graphs, range(6))
    for given in (subset, Batch.from_data_list(graphs), DataLoader(graphs, batch_size=4)):
        assert list(load(given, ReadOptions(items="graphs")).items.labels) == list("010101")


def test_label_scores_the_pairs_that_it_is_given():
    ring = torch.tensor([(k, (k + step) % 40) for k in range(40) for step in (1, 2)]).T
    x, asked = torch.eye(40)[:, :8], [[0, 9], [3, 21]]
    target = Data(x, ring, edge_label_index=torch.tensor(asked).T)
    found = label(Data(x, ring), target, head="link", params={"epochs": 2}).predictions
    assert sorted(found[["source", "target"]].astype(int).to_numpy().tolist()) == asked


def test_a_gml_exponent_without_a_point_is_a_number(tmp_path):
    nodes = 'node [ id 0 p 1e-05 t "a 1e5 b" ] node [ id 1 p 2 t "c" ]'
    (tmp_path / "g.gml").write_text(f"graph [ {nodes} edge [ source 0 target 1 ] ]")
    columns = load(tmp_path / "g.gml").columns
    assert (columns["p"].tolist(), list(columns["t"])) == ([1e-05, 2], ["a 1e5 b", "c"])
