schema: 1
description: "RSTensorFlow, branch master: stock TensorFlow 1.1."
version: "1.1.0"
worker: tf-1.1.0
tables: "1.1.0"
drivers: {android: upstream}
source:
  git: https://github.com/nesl/RSTensorFlow.git
  ref: master
upstream:
  bazel: 0.4.3
  bad_bazel: [0.4.5] # by the fork's README
  jdk: 8
  python: "2.7"
  ndk: r12b
  ndk_api_level: 14
  sdk_api_level: 23
  build_tools: 25.0.2
