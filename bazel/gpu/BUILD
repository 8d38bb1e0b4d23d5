# MatMul and Conv2D on OpenCL. These objects are only added to the link; TensorFlow's own are the same as without them.
load("//rules:cc.bzl", "unit")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    textual_hdrs = glob(["**/*.h"]),
)

# Knows nothing of TensorFlow. The linker drops the half that no kernel calls.
unit(
    name = "engine",
    srcs = glob(["engine/*.cc"]),
    copts = ["-Os"],
    deps = [":headers"],
)

[
    unit(
        name = name,
        srcs = ["kernels/%s.cc" % name],
        copts = ["-Oz"],
        pch = "//runtime:pch",
        deps = [
            ":headers",
            "//runtime:headers",
        ],
    )
    for name in [
        "conv",
        "matmul",
        "wrap",
    ]
]

unit(
    name = "jni",
    srcs = ["jni.cc"],
    copts = ["-Oz"],
    deps = [
        ":headers",
        "@sources//:headers",
    ],
)
