load(":library.bzl", "inference_library")
load(":selection.bzl", "LIBRARY", "UNITS")

package(default_visibility = ["//visibility:public"])

inference_library(
    name = "libtensorflow_inference",
    exports = LIBRARY["exports"],
    jni = LIBRARY["jni"],
    minimal = LIBRARY["minimal"],
    objects = LIBRARY["objects"],
    os = LIBRARY["os"],
    units = UNITS,
    whole = LIBRARY["whole"],
)
