package(default_visibility = ["//visibility:public"])

exports_files(["bin/protoc"])

filegroup(
    name = "libraries",
    srcs = glob([
        "lib/libgcc_s.so.1",
        "lib/libproto*.so.32",
        "lib/libstdc++.so.6",
        "lib/libz.so.1",
    ]),
)
