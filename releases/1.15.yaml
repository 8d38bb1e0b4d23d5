schema: 1
description: TensorFlow 1.15.5.
version: "1.15.5"
worker: tf-1.15
tables: "1.15"
drivers: {android: upstream}
source:
  url: https://github.com/tensorflow/tensorflow/archive/v1.15.5.tar.gz
  sha256: 4c4d23e311093ded2d2e287b18d7c45b07b5984ab88a1d2f91f8f13c886123db
upstream:
  bazel: 0.26.1
  jdk: 8
  python: "2.7"
  ndk: r18b
  ndk_api_level: 21
  sdk_api_level: 23
  build_tools: 28.0.3
  flags: [--cxxopt=-std=c++11]
