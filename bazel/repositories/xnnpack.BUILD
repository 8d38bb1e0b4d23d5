load("@//rules:locked.bzl", "locked")

cc_library(
    name = "sources",
    defines = ["XNN_LOG_LEVEL=0"],
    includes = [
        "include",
        "src",
    ],
    textual_hdrs = locked([
        "include/**",
        "src/**",
    ]),
    visibility = ["//visibility:public"],
)
