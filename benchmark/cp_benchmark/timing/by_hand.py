"""The rival of ``forecast``: LightGBM on features that an analyst would make with pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

from cp_benchmark.data.forecasts.log import Log
from cp_benchmark.data.forecasts.wording import Forecast

_MULTIPLES = (0.25, 0.5, 1, 2, 4, 12)
_ROWS, _DATES = 40_000, 8  # at least one of these is reached, where the history allows
_SETTINGS = {"n_estimators": 300, "learning_rate": 0.03, "num_leaves": 15, "min_child_samples": 40}
_SAMPLING = {"subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.6}


def events_of(log: Log, forecast: Forecast) -> pd.DataFrame:
    """The events that count: their entity, their time, the question's value, and their numbers."""
    sheet, rows = log.events, log.history.rows
    measured = {
        name: cells[rows]
        for name, cells in sheet.columns.items()
        if sheet.is_number(name) and name not in sheet.dates and not name.endswith("id")
    }
    column = forecast.outcome.subject.partition(".")[2].lower()
    value = sheet.columns[column][rows] if column else 1.0
    return pd.DataFrame({**measured, "entity": log.owners[rows], "when": log.times, "value": value})


def _features(
    events: pd.DataFrame, entities: pd.Index, date: float, forecast: Forecast
) -> pd.DataFrame:
    past = events[(events["when"] < date) & events["entity"].isin(entities)]
    past = past.assign(day=np.floor(past["when"]))
    numbers = past.columns.difference(["entity", "when", "day"])
    each = past.groupby("entity")
    days, first, last = each["day"].nunique(), each["when"].min(), each["when"].max()
    parts = [date - last, date - first, days, (last - first) / (days - 1), each[numbers].mean()]
    for multiple in _MULTIPLES:
        recent = past[past["when"] >= date - multiple * forecast.days].groupby("entity")
        parts += [recent["day"].nunique(), recent["value"].agg(["size", "sum", "min", "max"])]
        parts += [recent[numbers].mean()] if multiple in (1, 4) else []
    return pd.concat([part.reindex(entities) for part in parts], axis=1, ignore_index=True)


def table_at(
    events: pd.DataFrame, date: float, forecast: Forecast
) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the labels of the entities that are asked about, and have an answer."""
    what, times = forecast.outcome, events["when"]
    window = events[(times >= date) & (times < date + forecast.days)].groupby("entity")["value"]
    values = window.agg("size" if what.function == "count" else what.function).dropna()
    if what.function in ("count", "sum"):
        before = (times < date) & (times >= date - (forecast.active_days or np.inf))
        values = values.reindex(np.unique(events["entity"][before]), fill_value=0)
    labels = pd.Series(what.answers(values.to_numpy(float)), values.index)
    return _features(events, labels.index, date, forecast), labels


def predictions(
    events: pd.DataFrame, forecast: Forecast, dates: Sequence[float], seeds: Sequence[int]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The labels at these dates, and each seed's predictions. It trains before the first."""
    room = dates[0] - events["when"].min() - 1.25 * forecast.days
    step = forecast.days / np.clip(np.ceil(_DATES * forecast.days / room), 1, 6)
    training: list[tuple[pd.DataFrame, pd.Series]] = []
    for back in np.arange(0, room, step):
        training.append(table_at(events, np.round(dates[0] - forecast.days - back), forecast))
        if len(training) >= _DATES and sum(len(labels) for _, labels in training) >= _ROWS:
            break
    asked = [table_at(events, date, forecast) for date in dates]
    x, y, later, truth = (
        np.concatenate([part[k].to_numpy(float) for part in side])
        for side in (training, asked)
        for k in (0, 1)
    )
    found = []
    for seed in seeds:
        settings: dict[str, Any] = {**_SETTINGS, **_SAMPLING, "random_state": seed, "verbose": -1}
        if forecast.outcome.sign is None:
            model = LGBMRegressor(objective="l1", **settings).set_params(learning_rate=0.06)
            found.append(np.asarray(model.fit(x, y).predict(later)))
        else:
            chances = LGBMClassifier(**settings).fit(x, y).predict_proba(later)
            found.append(np.asarray(chances)[:, 1])
    return truth, found
