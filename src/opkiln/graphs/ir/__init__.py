"""A graph in memory: TensorFlow's messages, op definitions, and what is known of each tensor."""
