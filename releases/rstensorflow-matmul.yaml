schema: 1
description: "RSTensorFlow, branch matmul_only: MatMul on RenderScript."
version: "1.1.0"
worker: tf-1.1.0
tables: "1.1.0"
drivers: {android: upstream}
provides: [gpu-matmul]
source:
  git: https://github.com/nesl/RSTensorFlow.git
  ref: matmul_only
upstream:
  bazel: 0.4.3
  bad_bazel: [0.4.5] # by the fork's README
  jdk: 8
  python: "2.7"
  ndk: r12b
  ndk_api_level: 14
  sdk_api_level: 23
  build_tools: 25.0.2
  abis: [armeabi-v7a] # its RenderScript libraries are checked in, built for this ABI alone
  renderscript: [MatMul]
