"""Layers and information measures that models are built from."""
