schema: 1
description: TensorFlow 2.14.1 with Transformers and the converter to ONNX, which make the benchmark's models.
debian:
  - packages: [base-files, bash, coreutils, dash, libc-bin, libstdc++6, zlib1g]
conda:
  - packages: [python 3.11.*]
pypi:
  - python: "3.11"
    packages: [tensorflow-cpu==2.14.1, numpy<2, tf2onnx==1.17.0, onnx==1.16.2, transformers==4.40.2, setuptools]
    exclude: [libclang, tensorboard, tensorflow-io-gcs-filesystem]
remove: [opt/env/include, "opt/env/lib/*/tensorflow*/include", "opt/env/lib/*/onnx/backend/test", usr/share/doc, usr/share/locale]
