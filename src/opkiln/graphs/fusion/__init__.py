"""Find the parts of an exported graph that the CPU back end runs as one op, and write that down as hints."""
