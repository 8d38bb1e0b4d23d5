package(default_visibility = ["//visibility:public"])

exports_files(["rdft.cc"])

cc_library(
    name = "select",
    textual_hdrs = [
        "key.h",
        "select.h",
    ],
)

cc_library(
    name = "index",
    textual_hdrs = [
        "index.h",
        "key.h",
    ],
)

cc_library(
    name = "views",
    textual_hdrs = [
        "runs.h",
        "views.h",
    ],
)

cc_library(
    name = "cast",
    textual_hdrs = ["cast.h"],
)

cc_library(
    name = "regex",
    textual_hdrs = ["regex.h"],
)

cc_library(
    name = "lists",
    textual_hdrs = ["lists.h"],
)

cc_library(
    name = "codecs",
    includes = ["jpeg"],
    textual_hdrs = glob(["jpeg/*.h"]),
    deps = ["@sources//:codec_headers"],
)

cc_library(
    name = "batch_norm",
    textual_hdrs = ["batch_norm.h"],
)
