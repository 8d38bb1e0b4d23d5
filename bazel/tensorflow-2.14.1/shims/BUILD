# Headers that TensorFlow's own build generates.
cc_library(
    name = "shims",
    includes = ["."],
    textual_hdrs = glob(["**/*.h"]),
    visibility = ["//visibility:public"],
)
