"""Published graph domain adaptation methods as plugins, and the bridge to PyGDA."""
