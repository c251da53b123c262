"""The training loop, and the devices and memory that it runs on."""
