"""What a row is: a node, an edge, a pair of nodes, or a small graph."""
