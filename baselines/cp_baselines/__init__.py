"""Published graph domain adaptation methods as plugins, and the bridge to PyGDA."""

from cp_baselines._moved import MOVED
from cp_plugins._released.aliases import Aliases

Aliases(__name__, MOVED).install()
