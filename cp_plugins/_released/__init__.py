"""Keeps what earlier releases offered working: import paths, names, pickles and saved files.

New code uses none of it, apart from the mixins in ``members`` and the upgrades in ``formats``.
"""
