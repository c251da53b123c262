"""The moment at which each labelled row is predicted. It must look as the rows to label do.

An event is predicted at its own time. An entity is predicted when the tables end, and so a labelled
one's history is cut at an age such as the others have then.
"""

from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables.database import Database

Plan = dict[str, Any]

_ALIKE = 0.8  # a target whose entities are this old, beside the labelled ones, needs no cut
_LEVELS = np.linspace(0, 1, 21)


def _own_events(database: Database) -> pd.DataFrame:
    """For each of the labelled table's rows, the ``min`` and ``max`` of its events' times."""
    main = database.labelled
    parts = [
        pd.Series(child.times, link.rows)
        for link in database.down(main.name)
        if (child := database.sheets[link.child]).times is not None and child is not main
    ]
    times = pd.concat(parts) if parts else pd.Series(dtype=float)
    return times.groupby(level=0).agg(["min", "max"]).reindex(range(main.size))


def _beginnings(database: Database) -> np.ndarray:
    main = database.labelled
    return _own_events(database)["min"].to_numpy() if main.times is None else main.times


def _end(database: Database, rows: np.ndarray | None = None) -> float:
    """Just after the tables' last row or, with ``rows``, after those entities' last event."""
    if rows is not None and not np.isnan(last := _own_events(database)["max"][rows].max()):
        return float(last) + 1
    dated = [sheet.times for sheet in database.sheets.values() if sheet.times is not None]
    return float(max((np.nanmax(times, initial=-np.inf) for times in dated), default=0)) + 1


def ages(
    source: Database,
    labelled: np.ndarray,
    target: Database,
    wanted: np.ndarray,
    as_of: float | None,
) -> Plan:
    """What a plan needs to cut the labelled entities' histories; nothing if they are alike."""
    if source.is_dated or _own_events(source)["max"].isna().all():
        return {}
    then, now = _beginnings(source)[labelled], _beginnings(target)[wanted]
    if np.isnan(then).all() or np.isnan(now).all():
        return {}
    end = _end(source) if as_of is None else as_of
    their_end = _end(target) if as_of is None else as_of
    # Times such as the day of a course count from each entity's own start.
    own_clock = as_of is None and (
        _end(target, wanted) - np.nanmin(then) < _ALIKE * (their_end - np.nanmin(then))
    )
    their_end = _end(target, wanted) if own_clock else their_end
    older, younger = (np.nanquantile(own, _LEVELS) for own in (end - then, their_end - now))
    if np.median(younger) >= _ALIKE * np.median(older):
        return {}
    found = {"from": older.tolist(), "to": younger.clip(0).tolist(), "end": end}
    return {"ages": found | {"own_clock": bool(own_clock)}}


def of_entities(database: Database, plan: Plan, labelled: np.ndarray) -> np.ndarray:
    """Each entity's moment. The oldest labelled one is cut as the target's oldest is."""
    cut = plan.get("ages")
    now = plan["as_of"]
    if now is None:
        now = _end(database, ~labelled if cut and cut["own_clock"] else None)
    if not cut:
        return np.full(len(labelled), now)
    began = _beginnings(database)
    moments = np.minimum(began + np.interp(cut["end"] - began, cut["from"], cut["to"]), cut["end"])
    return np.where(labelled & ~np.isnan(moments), moments, now)


def in_words(database: Database, plan: Plan) -> str:
    """One line on when a row is predicted, and what it may see."""
    main = database.labelled
    if database.is_forecast:
        return "Each entity is judged by its own rows, from strictly before the date."
    frozen = "" if plan["as_of"] is None else ", up to --as-of"
    if database.is_dated:
        delay = main.delay or plan.get("delay")
        labels = f"labels at least {delay:.3g} days old" if delay else "their labels"
        return (
            f"Each row of {main.name} is predicted at its own {main.time!r}, and sees only earlier "
            f"rows{frozen}, and {labels}."
        )
    line = (
        f"Each row of {main.name} is predicted when the tables end, and sees all of them{frozen}."
    )
    if cut := plan.get("ages"):
        line += (
            " A labelled one's history was cut to be as long as the others', typically "
            f"{np.median(cut['to']):,.0f} days."
        )
    return line
