"""Published logs, as the files that a user would have, and the questions that are asked of them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cp_benchmark.data.download import CHECKSUMS, UnavailableError, cache_folder, fetch
from cp_plugins import storage

_TEST_DATES = 40


def retail() -> dict[str, Path]:
    """R's file takes most of a minute to read, so it is kept as CSV."""
    path = cache_folder() / "retail" / "sales.csv"
    if not path.is_file():
        try:
            import rdata
        except ImportError:
            raise UnavailableError("the retail log needs rdata: pip install rdata") from None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it leaves R's dates as Unix times
            (table,) = rdata.read_rda(*fetch(["retail/onlineretail.rda"])).values()
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_text(path, table.to_csv(index=False, lineterminator="\n"))
    return {"sales": path}


def _family(name: str) -> dict[str, Path]:
    return {path.stem: path for path in fetch([n for n in CHECKSUMS if n.startswith(f"{name}/")])}


def cdnow() -> dict[str, Path]:
    return {"orders": _family("cdnow")["CDNOW_master"]}


@dataclass(frozen=True)
class Published:
    title: str
    is_development: bool
    tables: Callable[[], dict[str, Path]]
    question: dict[str, Any]
    """The arguments of ``forecast``."""
    asked_again: bool = False
    """Set to score one model at many later dates, each with all the past that it has by then."""

    @property
    def dates(self) -> list[str]:
        count = _TEST_DATES if self.asked_again else 1
        step = pd.Timedelta(days=int(self.question["horizon"].removesuffix("d")))
        return [
            str(own.date()) for own in pd.date_range(self.question["at"], periods=count, freq=step)
        ]


def _asking(each: str, what: str, horizon: str, at: str, **others: str) -> dict[str, Any]:
    return {"each": each, "what": what, "horizon": horizon, "at": at, **others}


def _of_drivers(title: str, is_development: bool, what: str, horizon: str) -> Published:
    question = _asking("drivers", what, horizon, "2010-01-01")
    return Published(f"Formula 1, {title}", is_development, lambda: _family("f1"), question, True)


_SOLD = {"where": "Quantity>0"}
QUESTIONS = (
    Published(
        "Retail, units",
        True,
        retail,
        _asking(
            "sales.StockCode", "sum(sales.Quantity)", "30d", "2011-11-01", active="30d", **_SOLD
        ),
    ),
    Published(
        "CDNOW, buys again",
        True,
        cdnow,
        _asking("orders.customer_id", "count(orders) > 0", "91d", "1998-04-01", active="365d"),
    ),
    _of_drivers("does not finish", True, "max(results.statusId) > 1", "30d"),
    Published(
        "Retail, buys again",
        False,
        retail,
        _asking("sales.CustomerID", "count(sales) > 0", "90d", "2011-09-10", active="90d", **_SOLD),
    ),
    Published(
        "Football, scores again",
        False,
        lambda: _family("football"),
        _asking(
            "goalscorers.scorer", "count(goalscorers) > 0", "365d", "2024-01-01", active="730d"
        ),
    ),
    _of_drivers("qualifies in the top 3", False, "min(qualifying.position) <= 3", "30d"),
    _of_drivers("position", False, "mean(results.positionOrder)", "60d"),
)
