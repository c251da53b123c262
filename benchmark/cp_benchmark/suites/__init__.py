"""Suites: declarative sets of experiments whose runs are stored by a hash of their inputs."""
