"""How to compile, inspect, run and package on each operating system."""
