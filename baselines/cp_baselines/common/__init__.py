"""Layers, walks and PPMI, which several baselines use."""
