package(default_visibility = ["//visibility:public"])

filegroup(
    name = "android_jar",
    srcs = ["usr/lib/android-sdk/platforms/android-23/android.jar"],
)

filegroup(
    name = "dx",
    srcs = ["usr/share/java/com.android.dx.jar"],
)

filegroup(
    name = "packaging",
    srcs = [
        "usr/lib/android-sdk/build-tools/debian/aapt2",
        "usr/lib/android-sdk/build-tools/debian/zipalign",
        "usr/share/android-framework-res/framework-res.apk",
    ] + glob(["usr/lib/**/*.so*"]),
)
