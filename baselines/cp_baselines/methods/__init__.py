"""The published methods, one to a file."""
