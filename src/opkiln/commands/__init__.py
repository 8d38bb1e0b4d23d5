"""Invoke tasks: flags in, text out. Each module's tasks are collected by `usage.collection`.

These modules import the rest of opkiln inside their functions, so that `--help` starts fast.
"""
