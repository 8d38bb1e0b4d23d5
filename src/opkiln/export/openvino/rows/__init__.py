"""Prove a feature-column model on rows: the user's own, and seeded ones."""
