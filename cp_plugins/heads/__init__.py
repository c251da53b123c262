"""A head is a unit, which says what a row is, and a label type, which says what is asked of it."""
