schema: 1
description: Built from source with only the kernels that the models use
version: 2.14.1
worker: tf-2.14.1
tables: 2.14.1
drivers:
  linux: slim
slim:
  sources: tensorflow-source-2.14.1
  bazel: bazel-6-clang-18
  protoc: protoc-3.21
  files: releases/slim/2.14.1.txt
  index: releases/slim/2.14.1.json
