"""Writes examples/members: a generated club, whose members since July 2025 have no plan yet."""

from pathlib import Path

import numpy as np
import pandas as pd

MEMBERS = 3000
PLANS = np.array(["basic", "family", "business"])
FIRST_DAY = np.datetime64("2022-01-01")
UNLABELLED_FROM = np.datetime64("2025-07-01")
DAYS = 4 * 365
SAME_PLAN = 0.6  # the chance that a contact is sought among those with one's own plan


def members(rng: np.random.Generator) -> pd.DataFrame:
    """The club grows ever faster, and business members become commoner."""
    age = np.sort(rng.random(MEMBERS) ** 0.6)
    odds = np.column_stack([3 - 1.5 * age, np.full(MEMBERS, 1.5), 0.7 + 1.3 * age])
    plan = (np.log(odds) + rng.gumbel(size=odds.shape)).argmax(1)
    channels = np.array(["web", "shop", "partner"])
    return pd.DataFrame(
        {
            "id": [f"M-{number:04}" for number in range(1, MEMBERS + 1)],
            "joined": FIRST_DAY + (age * DAYS).astype(int),
            "visits": rng.poisson(np.array([4, 6, 5])[plan]),
            "spend": rng.lognormal(np.array([3.2, 3.6, 4.0])[plan] + 0.3 * age, 0.6).round(2),
            "channel": channels[
                np.where(rng.random(MEMBERS) < 0.3, plan, rng.integers(3, size=MEMBERS))
            ],
            "label": PLANS[plan],
        }
    )


def contacts(nodes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each member names a few who joined earlier."""
    ids, plans = nodes["id"].to_numpy(), nodes["label"].to_numpy()
    pairs = set()
    for member in range(20, MEMBERS):
        alike = np.flatnonzero(plans[:member] == plans[member])
        for _ in range(1 + rng.poisson(2)):
            other = rng.choice(alike) if rng.random() < SAME_PLAN else rng.integers(member)
            pairs.add((ids[member], ids[other]))
    return pd.DataFrame(sorted(pairs), columns=["source", "target"])


def main() -> None:
    rng = np.random.default_rng(0)
    nodes = members(rng)
    folder = Path(__file__).with_name("members")
    folder.mkdir(exist_ok=True)
    contacts(nodes, rng).to_csv(folder / "edges.csv", index=False)
    nodes["label"] = nodes["label"].where(nodes["joined"] < UNLABELLED_FROM)
    nodes.to_csv(folder / "nodes.csv", index=False)


if __name__ == "__main__":
    main()
