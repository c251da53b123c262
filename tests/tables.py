"""Small generated tables, as a user would export them."""

import numpy as np
import pandas as pd


def customers(seed, nodes=160, positive=0.4, homophily=0.5, signal=3.0, degree=6):
    """``score`` separates ``yes`` from ``no`` by ``signal`` deviations; ``noise`` says nothing."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(nodes) < positive * nodes)
    table = pd.DataFrame(
        {
            "id": [f"n{seed}-{k}" for k in range(nodes)],
            "label": np.where(y, "yes", "no"),
            "score": (signal * y + rng.normal(size=nodes)).round(2),
            "noise": rng.normal(size=nodes).round(2),
        }
    )
    first = rng.integers(nodes, size=nodes * degree // 2)
    wanted = y[first] == (rng.random(len(first)) < homophily)
    second = [rng.choice(np.flatnonzero(y == side)) for side in wanted]
    ends = np.sort([first, second], axis=0)
    return table, pd.DataFrame(
        {"source": table.id.values[ends[0]], "target": table.id.values[ends[1]]}
    )


def save(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in zip(("nodes", "edges"), tables, strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def with_column(tables, name, make):
    """The tables with ``score`` replaced by a column made from the labels and a generator."""
    nodes, edges = tables
    values = make((nodes.label == "yes").to_numpy(), np.random.default_rng(int(nodes.id[0][1])))
    return nodes.drop(columns="score").assign(**{name: list(values)}), edges
