"""A release's or fork's own Bazel targets for Android."""
