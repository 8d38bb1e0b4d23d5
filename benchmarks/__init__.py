"""`./run bench`. docs/performance.md has the current figures."""
