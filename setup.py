"""Builds in a fresh folder. setuptools would ship whatever an earlier commit left in build/lib."""

from tempfile import TemporaryDirectory

from setuptools import setup

with TemporaryDirectory() as fresh:
    setup(options={"build": {"build_base": fresh}})
