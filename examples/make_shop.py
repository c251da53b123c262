"""Writes examples/shop: a generated shop, whose orders since October 2025 may yet come back."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

CUSTOMERS, PRODUCTS, ORDERS, TICKETS = 400, 60, 4000, 900
FIRST_DAY = np.datetime64("2024-01-01")
UNLABELLED_FROM = np.datetime64("2025-10-01")
DAYS = 730


def shop(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Some customers return much, and complain too. Some products disappoint."""
    fussy = rng.normal(size=CUSTOMERS)
    flawed = rng.normal(size=PRODUCTS)
    kinds = rng.choice(["books", "clothes", "tools"], PRODUCTS)
    buyers, bought = rng.integers(CUSTOMERS, size=ORDERS), rng.integers(PRODUCTS, size=ORDERS)
    days = FIRST_DAY + np.sort(rng.integers(DAYS, size=ORDERS))
    odds = 1.5 * fussy[buyers] + flawed[bought] + (kinds[bought] == "clothes") - 1.5
    returned = np.where(rng.random(ORDERS) < expit(odds), "yes", "no")
    complainers = rng.choice(CUSTOMERS, TICKETS, p=np.exp(fussy) / np.exp(fussy).sum())
    customers = {"id": range(CUSTOMERS), "region": rng.choice(["north", "south"], CUSTOMERS)}
    products = {
        "id": range(PRODUCTS),
        "kind": kinds,
        "price": rng.lognormal(3, 0.7, PRODUCTS).round(2),
    }
    orders = {
        "id": [f"O-{number:04}" for number in range(ORDERS)],
        "customer_id": buyers,
        "product_id": bought,
        "date": days,
        "quantity": 1 + rng.poisson(0.5, ORDERS),
        "returned": np.where(days < UNLABELLED_FROM, returned, ""),
    }
    tickets = {
        "customer_id": complainers,
        "date": FIRST_DAY + np.sort(rng.integers(DAYS, size=TICKETS)),
        "minutes": rng.lognormal(2 + 0.3 * fussy[complainers], 0.5).round(),
    }
    tables = {"customers": customers, "products": products, "orders": orders, "tickets": tickets}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def main() -> None:
    folder = Path(__file__).with_name("shop")
    folder.mkdir(exist_ok=True)
    for name, table in shop(np.random.default_rng(0)).items():
        table.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
