"""Published graphs whose source and target are rows of the same graph, as a user's tables."""

import numpy as np
import pandas as pd

from cp_benchmark.data.download import fetch

Tables = tuple[pd.DataFrame | None, pd.DataFrame]

_LAST_LATIN = "\u036f"  # the accents that Latin letters take end here
_FRAUD = -2  # a mean rating received
_DAY = 86_400  # seconds
_GENRES = ("Action", "Comedy", "Drama")
_PEOPLE = ["director_name", "actor_1_name", "actor_2_name", "actor_3_name"]


def cora() -> Tables:
    """A line's number is its paper's id. Papers without a topic are left out."""
    texts, topics, pairs = fetch([f"cora-text/{name}.txt" for name in ("data", "group", "graph")])
    lines = {"abstract": texts, "label": topics}
    nodes = pd.DataFrame({k: path.read_text("utf-8").splitlines() for k, path in lines.items()})
    nodes = nodes[nodes["label"].str.strip() != ""]
    edges = pd.read_csv(pairs, sep="\t", names=["source", "target"])
    return nodes, edges[edges.isin(set(nodes.index)).all(axis=1)]


def _script(name: str) -> str:
    letters = [letter for letter in name if letter.isalpha()]
    return (
        "other" if 2 * sum(letter > _LAST_LATIN for letter in letters) > len(letters) else "latin"
    )


def pages(scripts: bool) -> Tables:
    edges, table = fetch([f"pages/facebook_{name}.csv" for name in ("edges", "target")])
    nodes = pd.read_csv(table, index_col="id", keep_default_na=False)
    nodes = nodes.drop(columns="facebook_id").rename(columns={"page_type": "label"})
    if scripts:
        nodes["script"] = nodes["page_name"].map(_script)
    return nodes, pd.read_csv(edges)


def ratings() -> pd.DataFrame:
    table = pd.read_csv(*fetch(["bitcoin/soc-sign-bitcoinotc.csv"]))
    return table.rename(columns={"weight": "rating"})


def bitcoin_edges() -> Tables:
    edges = ratings()
    return None, edges.assign(label=np.where(edges.pop("rating") < 0, "negative", "positive"))


def bitcoin_traders() -> Tables:
    """A trader whom nobody has rated has no label. The ratings are not among the edges' columns."""
    edges = ratings()
    times = pd.concat(edges.set_index(end)["timestamp"] for end in ("source", "target"))
    first, last = (times.groupby(level=0).agg(how) for how in ("min", "max"))
    given = edges.groupby("source")["rating"]
    received = edges.groupby("target")["rating"].mean()
    nodes = pd.DataFrame(
        {
            "joined": pd.to_datetime(first.round(), unit="s"),
            "days_active": (last - first) / _DAY,
            "ratings_given": given.size().reindex(first.index, fill_value=0),
            "mean_given": given.mean(),
            "label": (received <= _FRAUD).map({True: "fraud", False: "honest"}),
        }
    )
    return nodes.rename_axis("id"), edges.drop(columns="rating")


def films() -> Tables:
    """Two-sided: films link only to people. A film's label is the first of three genres."""
    table = pd.read_csv(*fetch(["imdb/movie_metadata.csv"])).drop_duplicates("movie_imdb_link")
    table = table.dropna(subset="title_year").rename(index="film {}".format)
    genres = table["genres"].str.split("|")
    nodes = pd.DataFrame(
        {
            "year": table["title_year"],
            "keywords": table["plot_keywords"],
            "label": genres.map(lambda own: next((g for g in own if g in _GENRES), None)),
        }
    )
    roles = table[_PEOPLE].melt(ignore_index=False)["value"].dropna()
    edges = pd.DataFrame({"source": roles.index, "target": roles.to_numpy()})
    return nodes.reindex([*nodes.index, *roles.unique()]), edges
