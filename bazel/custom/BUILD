# A recipe's own ops. opkiln writes their files under src/, and sources.bzl.
load("//rules:cc.bzl", "unit")
load(":sources.bzl", "COMPILED", "TOP")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "files",
    textual_hdrs = glob(["src/**"]),
    deps = ["//runtime:headers"],
)

[
    unit(
        name = "unit%d" % number,
        srcs = [path],
        copts = [
            "-O2",
            "-iquotecustom/" + TOP,
        ],
        language = language,
        pch = "//runtime:pch" if language == "cc" else None,
        deps = [":files"],
    )
    for number, (path, language) in enumerate(COMPILED.items())
]

filegroup(
    name = "objects",
    srcs = ["unit%d" % number for number in range(len(COMPILED))],
)
