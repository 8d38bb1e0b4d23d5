"""Prepare a feature-column model for TensorFlow to load, and name its inputs and outputs."""
