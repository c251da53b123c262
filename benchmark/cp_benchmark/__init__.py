"""Datasets, scoring, studies, suites, reports and the command line."""
