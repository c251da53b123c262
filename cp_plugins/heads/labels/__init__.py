"""What is asked of a row: one class, or several labels."""
