load("@//:toolchain.bzl", "TOOLCHAIN")
load("@//rules:locked.bzl", "locked")

package(default_visibility = ["//visibility:public"])

exports_files(TOOLCHAIN["stripped_archives"])

filegroup(
    name = "headers",
    srcs = locked(TOOLCHAIN["sysroot_headers"]),
)

filegroup(
    name = "libraries",
    srcs = locked(TOOLCHAIN["sysroot_libraries"]),
)
