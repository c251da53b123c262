"""Propagation schemes that each descend a lower-level objective."""
