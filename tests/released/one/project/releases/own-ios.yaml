schema: 1
description: TensorFlow 1.1.0.
version: "1.1.0"
worker: tf-1.1.0
tables: "1.1.0"
drivers: {android: upstream, ios: ios}
source:
  url: https://github.com/tensorflow/tensorflow/archive/v1.1.0.tar.gz
  sha256: aad4470f52fa59f54de7b9a2da727429e6755d91d756f245f952698c42a60027
upstream:
  bazel: 0.4.3
  jdk: 8
  python: "2.7"
  ndk: r12b
  ndk_api_level: 14
  sdk_api_level: 23
  build_tools: 25.0.2
ios:
  pod: TensorFlow-experimental
  pod_version: 1.1.1
  container: tf-1.1.0-cxx
