"""A mounted tree's files as inputs of an action."""

load("@//locked:digests.bzl", "REPOSITORIES")

def locked(patterns):
    """The files of this repository that match `patterns`, or one file that holds the digest of them all.

    A locked tree cannot change, so on this machine its digest makes as good a key as its thousands of files,
    and costs Bazel far less. A remote executor must be sent the files themselves.
    """
    name = native.repository_name().lstrip("@")
    if name in REPOSITORIES:
        return ["@//locked:" + name]
    return native.glob(patterns)
