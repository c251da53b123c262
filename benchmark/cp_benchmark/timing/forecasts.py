"""``cpgda bench forecasts``: seven questions, from the raw logs and with no schema."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cp_benchmark.data.forecasts.published import QUESTIONS, Published, retail
from cp_benchmark.data.forecasts.reading import Read
from cp_benchmark.data.forecasts.wording import Forecast
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.tables import times
from cp_benchmark.data.tables.sources import find_sources, read_sources
from cp_benchmark.runs import runner
from cp_benchmark.runs.applying import Applied
from cp_benchmark.runs.question import Question, forecast_options
from cp_benchmark.timing import by_hand, large
from cp_benchmark.timing.measure import Row
from cp_plugins.registry import make_registry
from cp_plugins.registry.config import Config

SEEDS = (0, 1, 2)
COPIES = 10


def _options(asked: Published) -> tuple[ReadOptions, str]:
    question: dict[str, Any] = {"where": (), "active": None} | asked.question
    at = question.pop("at")
    options = forecast_options(**question)
    return ReadOptions(forecast=options["forecast"], at=at), options["label_type"]


def _ours(asked: Published, device: str) -> list[dict[str, Any]]:
    """What each seed's result says of the forecast."""
    options, label_type = _options(asked)
    question = Question(asked.tables(), None, options, label_type=label_type)
    task, config = question.posed(lambda head: Config("auto", head=head), make_registry())
    found = []
    for seed in SEEDS:
        outcome = runner.run(task, config, [seed], device)
        prediction = outcome.prediction
        if asked.asked_again:
            later = ReadOptions(at=asked.dates)
            prediction = Applied.to(outcome.model, asked.tables(), later).prediction()
        found.append(prediction.to_json()["forecast"])
    return found


def _by_hand(asked: Published) -> float:
    options, label_type = _options(asked)
    sources = find_sources(asked.title, asked.tables(), options, [])
    read = Read.of(asked.title, sources, read_sources(sources, options, []), options)
    forecast = Forecast(**options.forecast)
    dates = [times.moment(date, read.database, "--at") for date in asked.dates]
    truth, each = by_hand.predictions(by_hand.events_of(read.log, forecast), forecast, dates, SEEDS)
    if label_type == "number":
        return float(np.mean([np.abs(own - truth).mean() for own in each]))
    return 100 * float(np.mean([roc_auc_score(truth, own) for own in each]))


def _scores(asked: Published, device: str) -> Row:
    found = _ours(asked, device)
    happened, level = found[0]["happened"], found[0]["level"]
    half = (level["high"] - level["low"]) / 2
    # Where few entities have an answer, the announcement is about those that do.
    centre = happened["expected"]
    return {
        "Question": asked.title,
        "Half": "development" if asked.is_development else "held out",
        "Rows": happened["rows"],
        "Measure": "MAE" if found[0]["measure"] == "mae" else "ROC-AUC",
        "As before": happened["as_before"],
        "LightGBM": _by_hand(asked),
        "forecast": float(np.mean([own["happened"]["ours"] for own in found])),
        "Mean label": f"{happened['actual']:.3g}",
        "Announced": f"{centre - half:.3g} to {centre + half:.3g}",
    }


def scores(device: str) -> list[Row]:
    return [_scores(asked, device) for asked in QUESTIONS]


def _export_copies(path: Path, copies: int) -> None:
    """Each copy has customers, invoices and goods of its own."""
    table = pd.read_csv(retail()["sales"], dtype={"InvoiceNo": str, "StockCode": str})
    for k in range(copies):
        own = table.assign(CustomerID=table["CustomerID"] + 100_000 * k)
        own[["InvoiceNo", "StockCode"]] += str(k or "")
        own.to_csv(path, mode="a", header=not k, index=False)


def scale(device: str) -> list[Row]:
    """The whole command, from the file to the report."""
    rows = []
    for copies in (1, COPIES):
        with TemporaryDirectory() as folder:
            _export_copies(path := Path(folder, "sales.csv"), copies)
            for number, asked in enumerate(own for own in QUESTIONS if own.tables is retail):
                flags = [part for k, v in asked.question.items() for part in (f"--{k}", v)]
                out = "--out", Path(folder, str(number)), "--device", device
                found = large.command("forecast", path, *flags, *out)
                rows.append({"Question": asked.title, "Copies of the log": copies})
                rows[-1] |= {"Seconds": found["seconds"], "Peak (GB)": found["gb"]}
    return rows


PARTS = {"scores": scores, "scale": scale}
