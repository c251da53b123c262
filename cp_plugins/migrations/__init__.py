"""Brings what an earlier release stored up to date, one version at a time.

A step is a pure function from a format's content in version n to its content in version n + 1. It
knows nothing of today's classes or defaults, so it never has to change again.
"""

from collections.abc import Callable, Sequence
from typing import Any

from cp_plugins import storage
from cp_plugins.migrations import checkpoints, models, results

Content = dict[str, Any]

STEPS: dict[str, Sequence[Callable[[Content], Content]]] = {
    "model": (models.to_2, models.to_3, models.to_4),
    "checkpoint": (checkpoints.to_2, checkpoints.to_3),
    "result": (results.result_to_2,),
    "config": (results.result_to_2,),
    "run": (results.run_to_2,),
    "study": (results.study_to_2,),
}
"""For each format, the steps from version 1."""


def upgraded(kind: str, content: Any, where: object) -> Content:
    """The content of a stored ``kind`` of file in today's version. Errors name ``where``."""
    storage.check_stamp(content, kind, where)
    with storage.whole(where):
        for step in STEPS[kind][content["format_version"] - 1 :]:
            content = step(content)
    return content | storage.stamp(kind)
