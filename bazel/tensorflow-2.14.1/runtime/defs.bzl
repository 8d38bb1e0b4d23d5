"""The runtime's object files."""

load("//rules:cc.bzl", "unit")
load(":sources.bzl", "LIBRARIES", "PRIVATE_NAMES", "RUNTIME")

# nsync's C files are compiled as C++, as its own nsync_cpp target does.
_NSYNC = ["-DNSYNC_ATOMIC_CPP11", "-DNSYNC_USE_CPP11_TIMEPOINT"] + [
    "-Iexternal/sources/nsync/" + folder
    for folder in ["platform/c++11.futex", "platform/c++11", "platform/gcc", "internal", "platform/posix"]
]

# dataset.cc registers kernels of its own, which no model here asks for.
_NO_KERNELS = ["#undef REGISTER_KERNEL_BUILDER", "#define REGISTER_KERNEL_BUILDER(...)"]

def source(path):
    """The label of a file in TensorFlow's source, or of one generated from it."""
    if path.startswith("//"):
        return path
    return ("//runtime:" if path.endswith(".pb.cc") else "@sources//:") + path

def runtime_objects():
    """Declares //runtime:NAME for each group of sources.

    Compiled as one translation unit, a group instantiates and optimises each template once
    rather than once a file.
    """
    for group, paths in (RUNTIME | LIBRARIES).items():
        unit(
            name = group,
            srcs = [source(path) for path in paths],
            copts = ["-Oz"] + (_NSYNC if group == "nsync" else []),
            pch = ":pch" if group in RUNTIME else None,
            prelude = _NO_KERNELS if group in RUNTIME else [],
            private = PRIVATE_NAMES.get(group, []),
            deps = [":headers"],
        )
    native.filegroup(name = "objects", srcs = (RUNTIME | LIBRARIES).keys())
