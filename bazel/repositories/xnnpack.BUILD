cc_library(
    name = "sources",
    defines = ["XNN_LOG_LEVEL=0"],
    includes = [
        "include",
        "src",
    ],
    textual_hdrs = glob([
        "include/**",
        "src/**",
    ]),
    visibility = ["//visibility:public"],
)
