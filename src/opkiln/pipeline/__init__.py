"""Plan, execute and publish."""
