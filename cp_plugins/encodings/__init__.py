"""Input features for any method, fitted before training."""
