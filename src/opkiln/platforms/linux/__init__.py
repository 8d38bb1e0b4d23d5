"""Linux: toolchains that YAML describes, and a library that is run before it is published."""
