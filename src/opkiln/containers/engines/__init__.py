"""Engines run jobs. See `opkiln.containers.jobs.Engine`."""
