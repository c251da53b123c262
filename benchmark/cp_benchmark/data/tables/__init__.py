"""Several tables that keys join: how they are read, understood, and summed up for one of them."""
