"""``Tabled`` as a whole head."""

from cp_plugins.heads.base import Head
from cp_plugins.heads.units import tabled


class Tabled(tabled.Tabled, Head):
    """Each item gets a row of measurements, and one class."""
