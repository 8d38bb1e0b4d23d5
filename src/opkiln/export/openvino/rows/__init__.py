"""The rows that a feature-column model is proven on: the user's own, and seeded ones."""
