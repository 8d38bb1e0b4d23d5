"""Checks on what was built: nothing reaches dist/ without them."""
