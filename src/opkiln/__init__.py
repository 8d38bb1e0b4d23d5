"""Reproducible builds of small TensorFlow libraries and matching graphs. See `opkiln.api`."""

__version__ = "0.1.0"
