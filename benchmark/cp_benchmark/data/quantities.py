"""Published graphs whose label is a number, as a user's tables."""

import numpy as np
import pandas as pd

from cp_benchmark.data import field
from cp_benchmark.data.download import fetch
from cp_benchmark.data.growing import Tables, ratings

_ELECTION_YEARS = 4
_STATISTICS = {
    "income": {"MedianIncome{}": "income"},
    "education": {"BachelorRate{}": "degrees"},
    "population": {
        "POP_ESTIMATE_{}": "population",
        "R_birth_{}": "births",
        "R_death_{}": "deaths",
        "R_NET_MIG_{}": "migration",
    },
    "unemployment": {"Unemployment_rate_{}": "unemployment"},
}


def _read(name: str) -> pd.DataFrame:
    (path,) = fetch([f"counties/{name}.csv"])
    return pd.read_csv(path, index_col=0, thousands=",", skipinitialspace=True)


def _borders() -> pd.DataFrame:
    (path,) = fetch(["counties/adjacency.txt"])
    table = pd.read_csv(path, sep="\t", header=None, usecols=[1, 3], encoding="latin-1")
    return table.ffill().astype(int).set_axis(["source", "target"], axis=1)


def counties(year: int, ids: str, extra: str) -> Tables:
    """``ids`` is a form for each county's number. With the year in it, no county is recognised.

    ``extra`` names a further column: the ``earlier`` margin, or whether the state is ``odd``.
    """
    votes = _read("election")

    def margin(year: int) -> pd.Series:
        gop, dem = votes[f"gop_{year}"], votes[f"dem_{year}"]
        return 100 * (gop - dem) / (gop + dem)

    nodes = pd.DataFrame({"label": margin(year)}).sort_index()
    for file, columns in _STATISTICS.items():
        table = _read(file)
        for form, name in columns.items():
            nodes[name] = table[form.format(year)]
    if extra:
        nodes[extra] = nodes.index // 1000 % 2 if extra == "odd" else margin(year - _ELECTION_YEARS)
    edges = _borders()
    edges = edges[edges.isin(set(nodes.index)).all(axis=1)]
    return nodes.rename(index=ids.format).rename_axis("id"), edges.map(ids.format)


def bitcoin_ratings() -> Tables:
    return None, ratings().rename(columns={"rating": "label"})


def twitch_views(code: str) -> Tables:
    """Without the tags, which give ``partner`` away and so much of the views."""
    nodes, edges = field.twitch(code, "partner")
    nodes = nodes.rename(columns={"label": "partner"})
    return nodes.assign(label=np.log1p(nodes.pop("views"))), edges
