"""`./run bench`. docs/performance.md has the current figures."""

from pathlib import Path

#: The project whose containers/ add the benchmarks' own to the built-in ones.
PROJECT = Path(__file__).parent
