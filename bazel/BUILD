load("//rules:library.bzl", "inference_library")
load(":selection.bzl", "LIBRARY", "TUNED", "UNITS")

package(default_visibility = ["//visibility:public"])

inference_library(
    name = "libtensorflow_inference",
    exports = LIBRARY["exports"],
    jni = LIBRARY["jni"],
    linkopts = LIBRARY["linkopts"],
    objects = LIBRARY["objects"],
    sources = LIBRARY["sources"],
    tuned = TUNED,
    units = UNITS,
)
