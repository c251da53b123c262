"""Keeps the import paths and names of earlier releases working. See ``cp_plugins._released``."""
