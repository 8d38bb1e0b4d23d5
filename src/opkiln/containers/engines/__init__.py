"""Engines run jobs. Each has `probe()` and `run()`; see `opkiln.containers.jobs.Engine`."""
