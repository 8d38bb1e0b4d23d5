schema: 1
tensorflow: fork
targets: [old-phone]
artifacts: [library]
upstream: {bazel: 6.5.0, container: bazel-6-clang-18, jdk: 11, ndk: r21e, ndk_api_level: 21, sdk_api_level: 23, build_tools: 30.0.3, flags: [--copt=-Os]}
