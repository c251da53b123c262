"""Methods that adapt trained models to a graph, without their sources."""
