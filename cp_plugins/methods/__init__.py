"""Whole models: the contract, the paper's model and our own recipes."""
