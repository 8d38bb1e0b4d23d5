"""Drivers say which runtime is built, and from which source. `table` lists them."""
