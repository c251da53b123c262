"""GraphML, GEXF and GML. networkx reads them, once what it would misread is put another way."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers.objects import read_networkx
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import candidates
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.readers.text import check_size, read_text, reading
from cp_plugins.errors import InputError

KINDS = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML"}
_GEXF = "{http://www.gexf.net/1.2draft}"
_GEXF_TYPES = ("integer", "long", "float", "double", "boolean")
_REAL = "real "  # before the name of an attribute that networkx would overwrite
_DRAWING = {"viz", "spells", "shape_type", "graphics", "LabelGraphics"}
# networkx would read 1e-05 as 1. Quoted text is matched too, so that it is passed over.
_EXPONENT = re.compile(r'("[^"]*")|(?<=\s)([+-]?\d+)([eE][+-]?\d+)\b')
_GEPHI = {"r", "g", "b", "size", "x", "y", "z"}


def _named(root: ElementTree.Element, name: str) -> Iterator[ElementTree.Element]:
    return root.iterfind(f".//{{*}}{name}")


def _one_direction(root: ElementTree.Element, default: str, own: str, notes: list[str]) -> None:
    """The two are the XML attributes of the graph and of an edge. A mix becomes undirected."""
    for graph in _named(root, "graph"):
        usual = graph.get(default, "undirected")
        words = {edge.attrib.pop(own, usual) for edge in _named(graph, "edge")}
        directed = {word in ("directed", "true") for word in words}
        if len(directed) > 1:
            notes.append("some edges are directed and some are not, so all count as undirected")
        if words:
            graph.set(default, "directed" if all(directed) else "undirected")


def _stream(root: ElementTree.Element) -> io.BytesIO:
    return io.BytesIO(ElementTree.tostring(root, encoding="utf-8"))


def _gexf(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    root = ElementTree.parse(path).getroot()
    drawn = any("viz" in element.tag.partition("}")[0] for element in root.iter())
    if drawn:
        notes.append("ignored the nodes' viz")
    for element in root.iter():  # the versions differ in little but their namespace
        space, _, name = element.tag.rpartition("}")
        element.tag = ("viz-" if "viz" in space else _GEXF) + name
    _one_direction(root, "defaultedgetype", "type", notes)
    for attribute in _named(root, "attribute"):
        if attribute.get("type") not in _GEXF_TYPES:
            attribute.set("type", "string")
        attribute.set("title", _REAL + attribute.get("title", attribute.get("id", "")))
    captions = {node.get("id"): node.get("label") for node in _named(root, "node")}
    graph = nx.read_gexf(_stream(root))

    def restore(attributes: dict[str, Any], defaults: dict[str, Any]) -> None:
        own = {
            key.removeprefix(_REAL): v
            for key, v in (defaults | attributes).items()
            if key.startswith(_REAL)
        }
        kept = {key: value for key, value in attributes.items() if key in ("weight", "id", "label")}
        attributes.clear()
        attributes.update(kept | own)

    for _, attributes in graph.nodes(data=True):
        attributes.pop("label", None)
        restore(attributes, graph.graph.get("node_default", {}))
    for *_, attributes in graph.edges(data=True):
        restore(attributes, graph.graph.get("edge_default", {}))
    graph.graph.clear()
    names = {tidy(key) for _, attributes in graph.nodes(data=True) for key in attributes}
    asked = "label" in map(tidy, (*options.id_column, *options.label_column))
    if "label" not in names and (asked or not candidates("label", names, options)):
        for node, attributes in graph.nodes(data=True):
            # networkx writes a node's id where it has no label.
            attributes.update(
                {} if captions.get(node) in (None, node) else {"label": captions[node]}
            )
    return graph


def _graphml(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    root = ElementTree.parse(path).getroot()
    _one_direction(root, "edgedefault", "directed", notes)
    graphs = list(nx.GraphMLReader()(path=_stream(root)))
    if len(graphs) > 1:
        raise InputError(f"it holds {len(graphs)} graphs: save each in its own file")
    return graphs[0] if graphs else nx.read_graphml(_stream(root))  # which allows a bare <graphml>


def _gml(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    """A label that differs in every node is its name."""
    text = read_text(path, notes, options.encoding).encode("ascii", "xmlcharrefreplace").decode()
    text = _EXPONENT.sub(lambda found: found[1] or f"{found[2]}.0{found[3]}", text)
    if not re.search(r"\bmultigraph\s", text):  # or a repeated edge would be refused
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1", text, count=1)
    graph = nx.parse_gml(text, label="id")
    names = nx.get_node_attributes(graph, "label")
    if len({*names.values()}) < len(graph) or "label" in map(tidy, options.id_column):
        return graph
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return nx.relabel_nodes(graph, names)


def read_graph_file(name: str, path: Path, options: ReadOptions) -> Dataset:
    check_size(path, 4 * path.stat().st_size)
    kind = KINDS[path.suffix.lower()]
    notes: list[str] = []
    with reading(path, kind):
        graph = {"GraphML": _graphml, "GEXF": _gexf, "GML": _gml}[kind](path, options, notes)
    keys = {key for _, attributes in graph.nodes(data=True) for key in attributes}
    drawing = keys & (_DRAWING | _GEPHI if {"r", "g", "b"} <= keys else _DRAWING)
    drawing -= {*options.features}
    for _, attributes in graph.nodes(data=True):
        attributes.update(graph.graph.get("node_default", {}) | attributes)
        for key in drawing:
            attributes.pop(key, None)
    for *_, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
        for key in _DRAWING:
            attributes.pop(key, None)
    if drawing:
        notes.append(f"ignored the nodes' colours and places: {', '.join(sorted(drawing))}")
    dataset = read_networkx(name, graph, options)
    dataset.notes += notes
    return dataset
