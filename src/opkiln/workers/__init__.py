"""Scripts that run inside the pinned TensorFlows: standalone, Python 3.6, files in and out."""
