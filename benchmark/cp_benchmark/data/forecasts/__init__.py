"""A question about the future, as a table of entities at dates with labels from their events."""
