"""A small shop as tables."""

import numpy as np
import pandas as pd

LABEL = "orders.returned"
START = pd.Timestamp("2024-01-01")


def shop(seed=0, orders=400):
    """An order comes back if its customer's earlier payments were large."""
    rng = np.random.default_rng(seed)
    rich = np.arange(40) % 2

    def dates(count):
        return START + pd.to_timedelta(np.sort(rng.integers(300, size=count)), "D")

    payers, buyers = rng.integers(40, size=600), rng.integers(40, size=orders)
    return {
        "customers": pd.DataFrame({"id": range(40), "age": rng.integers(20, 70, 40)}),
        "payments": pd.DataFrame(
            {
                "customer_id": payers,
                "date": dates(600),
                "amount": rng.normal(10 + 9 * rich[payers]).round(2),
            }
        ),
        "orders": pd.DataFrame(
            {
                "id": [f"o{k}" for k in range(orders)],
                "customer_id": buyers,
                "date": dates(orders),
                "returned": np.where(rich[buyers], "yes", "no"),
            }
        ),
    }


def open_from(tables, row=300):
    return tables | {"orders": tables["orders"].assign(returned=tables["orders"]["returned"][:row])}
