load("@//:toolchain.bzl", "TOOLCHAIN")

package(default_visibility = ["//visibility:public"])

exports_files(TOOLCHAIN["stripped_archives"])

filegroup(
    name = "headers",
    srcs = glob(TOOLCHAIN["sysroot_headers"]),
)

filegroup(
    name = "libraries",
    srcs = glob(TOOLCHAIN["sysroot_libraries"]),
)
