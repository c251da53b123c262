"""What can be said about a model's predictions without target labels."""
