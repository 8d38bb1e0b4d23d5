schema: 1
version: "2.14.1"
worker: tf-1.1.0
tables: "1.1.0"
drivers: {android: upstream}
source: {git: "https://git.example.invalid/fork.git", ref: matmul_only}
upstream:
  bazel: 6.5.0
  container: bazel-6-clang-18
  jdk: 11
  ndk: r21e
  ndk_api_level: 21
  sdk_api_level: 23
  build_tools: 30.0.3
  flags: [--repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1, --http_timeout_scaling=0.01]
  renderscript: [MatMul]
  bad_bazel: [0.4.5]
  abis: [armeabi-v7a]
  library: //tensorflow/contrib/android:libtensorflow_inference.so
