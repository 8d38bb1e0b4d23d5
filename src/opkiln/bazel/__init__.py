"""Write a workspace and run Bazel in a container."""
