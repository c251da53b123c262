"""Models from outside deep learning, on a node's own and its neighbours' features."""
