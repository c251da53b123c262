"""Published graphs as the tables that a user would export, read like any other tables."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.download import fetch
from cp_benchmark.data.readers.folder import read_tables
from cp_benchmark.data.readers.matrices import load_mat
from cp_benchmark.data.readers.options import ReadOptions

Tables = tuple[pd.DataFrame, pd.DataFrame]
_PROFILE = ("status", "gender", "major", "minor", "dorm", "year", "high_school")
_CLASSES = {"status": (1, 2), "gender": (1, 2), "year": range(2004, 2010)}
# Each file numbers the classes in its own way. The names are inferred, not published.
_PAGES = {
    "cornell": ("course", "staff", "faculty", "student", "project"),
    "texas": ("course", "staff", "project", "student", "faculty"),
    "wisconsin": ("staff", "course", "student", "faculty", "project"),
}


def _edges(pairs: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["source", "target"])


def facebook(file: str, label: str) -> Tables:
    """The profile's codes stay whole numbers, and 0 becomes an empty cell."""
    content = load_mat(*fetch([f"facebook/{file}.mat"]))
    nodes = pd.DataFrame(content["local_info"].astype(int), columns=_PROFILE).replace(0, np.nan)
    nodes["label"] = nodes.pop(label).where(lambda codes: codes.isin(_CLASSES[label]))
    return nodes, _edges(np.column_stack(sp.triu(content["A"]).nonzero()))


def webkb(site: str, as_text: bool) -> Tables:
    with np.load(fetch([f"webkb/{site}.npz"])[0]) as content:
        present, labels, pairs = (content[k] for k in ("node_features", "node_labels", "edges"))
    nodes = pd.DataFrame(present.astype(int)).add_prefix("w")
    if as_text:
        nodes = pd.DataFrame({"text": [" ".join(nodes.columns[row > 0]) for row in present]})
    return nodes.assign(label=np.array(_PAGES[site])[labels]), _edges(pairs)


def twitch(code: str, label: str) -> Tables:
    """The tags give ``partner`` away, so they are left out when that is the label."""
    names = f"edges/{code}_edges.csv", f"features/{code}.json", f"target/{code}_target.csv"
    edges, features, table = fetch([f"twitch/{name}" for name in names])
    nodes = pd.read_csv(table, index_col="new_id").sort_index().drop(columns="id")
    if label != "partner":
        tags = json.loads(features.read_bytes())
        nodes["tags"] = [";".join(f"t{tag}" for tag in tags[str(node)]) for node in nodes.index]
    return nodes.rename(columns={label: "label"}), _edges(pd.read_csv(edges).to_numpy())


def airport(place: str) -> Tables:
    names = f"{place}-airports.edgelist", f"labels-{place}-airports.txt"
    edges, labels = fetch([f"airport/{name}" for name in names])
    pairs = pd.read_csv(edges, sep=" ", header=None).to_numpy()
    return pd.read_csv(labels, sep=" ", index_col="node"), _edges(pairs)


def thinned(tables: Tables, shares: Mapping[object, float]) -> Tables:
    """As many labelled nodes as these class shares allow, drawn at random, and their edges."""
    nodes, edges = tables
    members = {label: nodes[nodes["label"] == label] for label in shares}
    total = min(len(members[label]) / share for label, share in shares.items())
    drawn = (members[k].sample(int(total * share), random_state=0) for k, share in shares.items())
    nodes = pd.concat(drawn).sort_index()
    return nodes, edges[edges.isin(set(nodes.index)).all(axis=1)]


def dataset(name: str, tables: Tables) -> Dataset:
    return read_tables(name, *tables, ReadOptions())
