"""Pools a network with candidates: their weights, the class shares, and the accuracy."""
