"""A library of only the kernels that the graphs need, from opkiln's own BUILD files."""
