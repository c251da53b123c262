"""A head inherits from a unit and a label type. This one gives each node one class."""

from cp_plugins.heads.labels.classes import Classes
from cp_plugins.heads.units.base import Unit


class Head(Unit, Classes):
    """A plugin's head overrides what differs, or puts another unit or label type before it."""
