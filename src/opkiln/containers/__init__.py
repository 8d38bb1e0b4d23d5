"""Pinned environments: their locks, their files, and the engines that run jobs in them."""
