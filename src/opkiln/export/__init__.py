"""Freeze, lower and prove graphs in the real TensorFlows, each in its container."""
