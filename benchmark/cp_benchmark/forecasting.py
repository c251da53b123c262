"""``cpgda forecast`` for Python: a database and a question about its future in, labels out."""

from collections.abc import Mapping, Sequence
from typing import Any

from cp_benchmark.labelling import Labels, label
from cp_benchmark.runs.question import forecast_options


def forecast(
    database: Any,
    *,
    each: str,
    what: str,
    horizon: str | float,
    where: str | Sequence[str] = (),
    active: str | float | None = None,
    at: Any = None,
    coverage: float | None = None,
    seed: int = 0,
    device: str = "auto",
    plugins: Sequence[object] = (),
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> Labels:
    """Learn from past dates what each entity's events will come to, and test that on past dates.

    Args:
        database: A path, a URL, a data frame, or a dictionary of tables.
        each: The entities: ``TABLE``, or ``TABLE.COLUMN`` for a key of the events.
        what: ``count(TABLE)``, or ``sum``, ``mean``, ``min`` or ``max`` of ``TABLE.COLUMN``. With a
            comparison, as in ``count(orders) > 0``, the answer is ``yes`` or ``no``.
        horizon: The window's length, such as ``90d``, ``12h``, ``4w``, or a number of days.
        where: Which events count, such as ``Quantity>0``; or several conditions, which all hold.
        active: Ask only about entities with such an event in this span before the date.
        at: When the window starts. By default, just after the last event.
        coverage: How often the intervals of numbers should hold the truth.
        seed: Of all sampling.
        device: ``auto``, ``cpu`` or ``cuda[:N]``.
        plugins: Specs, modules, objects or files.
        params: Parameters of ``auto``, as ``--set`` takes them.
        options: How to read the tables: the fields of ``ReadOptions``.
    """
    options |= forecast_options(each, what, horizon, where, active) | {"at": at}
    fitting = {"seed": seed, "device": device, "plugins": plugins, "params": params}
    return label(database, coverage=coverage, **fitting, **options)  # type: ignore[arg-type]
