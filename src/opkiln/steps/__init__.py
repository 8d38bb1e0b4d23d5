"""Cached steps: what each reads, and what it adds to the manifest."""
