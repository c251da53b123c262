"""Speed and memory benchmarks. Each module's ``PARTS`` maps a name to a function of the device."""
