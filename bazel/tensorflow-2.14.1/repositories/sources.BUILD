load("@//rules:locked.bzl", "locked")

package(default_visibility = ["//visibility:public"])

exports_files(glob([
    "**/*.c",
    "**/*.cc",
    "**/*.cpp",
    "**/*.proto",
]))

_LIBRARIES = {
    "absl": "absl",
    "double_conversion": "double_conversion",
    "farmhash": "farmhash/src",
    "gemmlowp": "gemmlowp",
    "jni": "jni",
    "ml_dtypes": "ml_dtypes",
    "nsync": "nsync/public",
    "protobuf": "protobuf/src",
    "re2": "re2",
    "tensorflow": ".",
    "zlib": "zlib",
}

cc_library(
    name = "headers",
    defines = [
        "EIGEN_AVOID_STL_ARRAY",
        "EIGEN_MAX_ALIGN_BYTES=64",
        "EIGEN_MPL2_ONLY",
        "EIGEN_NEON_GEBP_NR=4",
        "EIGEN_USE_THREADS=",
        "IS_MOBILE_PLATFORM",
        "PROTOBUF_NO_INLINE",
        "SUPPORT_SELECTIVE_REGISTRATION",
        "TENSORFLOW_MONOLITHIC_BUILD",
        "TF_LEAN_BINARY",
    ],
    includes = ["eigen"] + _LIBRARIES.values(),
    textual_hdrs = locked([
        "eigen/Eigen/**",
        "eigen/unsupported/**",
        "third_party/**",
    ] + [name + pattern for name in _LIBRARIES for pattern in ("/**/*.h", "/**/*.inc")]),
)

cc_library(
    name = "c_api",
    includes = ["."],
    textual_hdrs = locked([
        "tensorflow/c/*.h",
        "tensorflow/tsl/c/*.h",
        "tensorflow/*/platform/ctstring*.h",
    ]),
)

# Only a few ops use these, so they stay out of every other file's inputs.
cc_library(
    name = "highwayhash_headers",
    textual_hdrs = locked(["highwayhash/*.h"]),
)

cc_library(
    name = "icu_headers",
    defines = [
        "U_COMMON_IMPLEMENTATION",
        "U_ENABLE_DYLOAD=0",
        "U_STATIC_IMPLEMENTATION",
        "UCONFIG_NO_BREAK_ITERATION",
        "UCONFIG_NO_FILE_IO",
        "UCONFIG_NO_LEGACY_CONVERSION",
        "UCONFIG_NO_SERVICE",
    ],
    includes = ["icu"],
    textual_hdrs = locked(["icu/**/*.h"]),
)

cc_library(
    name = "codec_headers",
    defines = ["PNG_ARM_NEON_OPT=0"],
    includes = [
        "gif",
        "jpeg",
        "png",
    ],
    textual_hdrs = locked([
        "gif/*.h",
        "jpeg/*.h",
        "jpeg/*565.c",
        "jpeg/*ext.c",
        "jpeg/jstdhuff.c",
        "png/*.h",
    ]),
)

filegroup(
    name = "well_known_protos",
    srcs = glob(["protobuf/src/google/protobuf/*.proto"]),
)
