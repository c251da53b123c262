"""Fused CPU kernels with hand-derived backward passes. Each has a plain torch twin."""
