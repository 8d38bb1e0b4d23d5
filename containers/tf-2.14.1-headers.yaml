schema: 1
description: The headers of TensorFlow 2.14.1's wheel, and the C and C++ libraries to compile an op for that wheel with.
debian:
  - depends: false
    packages:
      - libc6-amd64-cross
      - libc6-dev-amd64-cross
      - libgcc-12-dev-amd64-cross
      - libgcc-s1-amd64-cross
      - libstdc++-12-dev-amd64-cross
      - libstdc++6-amd64-cross
      - linux-libc-dev-amd64-cross
archives:
  - name: tensorflow-cpu
    version: "2.14.1"
    license: Apache-2.0
    pypi: tensorflow-cpu/tensorflow_cpu-2.14.1-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl
    sha256: 7f9d705b4d57acc5835de9d926515a70535e3a178a89ad59f0d380503b69f705
    size: 198258937
    unpack:
      - to: tensorflow
        strip: tensorflow
        only: ["include/*", libtensorflow_framework.so.2]
        exclude: ["include/external/llvm-project/*", "include/tensorflow/compiler/mlir/*", "include/mlir/*", "include/llvm/*"]
remove: [usr/share, "usr/lib/gcc-cross/*san*"]
