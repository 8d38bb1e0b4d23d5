schema: 1
description: The real TensorFlow 2.14.1, for freezing and running graphs.
debian:
  - packages: [base-files, bash, coreutils, dash, libc-bin, libstdc++6, zlib1g]
conda:
  - packages: [python 3.11.*]
pypi:
  - python: "3.11"
    packages: [tensorflow-cpu==2.14.1, requests, numpy<2]
    exclude: [libclang, tensorboard, tensorflow-io-gcs-filesystem, tensorflow-tensorboard]
remove: [opt/env/include, "opt/env/lib/*/tensorflow*/include", opt/env/share/terminfo, usr/share/doc, usr/share/locale]
