"""Losses that pull the source and target representations together."""
