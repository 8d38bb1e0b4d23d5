"""Read, check, cut and rewrite TensorFlow graphs with protobuf and NumPy alone."""
