schema: 1
description: LiteRT and ONNX Runtime, beside which opkiln's library is timed.
debian:
  - packages: [base-files, bash, coreutils, dash, libc-bin, libstdc++6, zlib1g]
conda:
  - packages: [python 3.11.*]
pypi:
  - python: "3.11"
    packages: [ai-edge-litert==2.4.1, onnxruntime==1.32.0, numpy]
remove: [opt/env/include, usr/share/doc, usr/share/locale]
