"""What is classified: nodes, their several labels, edges, missing links or whole graphs."""
