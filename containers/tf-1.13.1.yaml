schema: 1
description: The real TensorFlow 1.13.1, for freezing and running graphs.
debian:
  - packages: [base-files, bash, coreutils, dash, libc-bin, libstdc++6, zlib1g]
conda:
  - packages: [python 3.6.*, gast, termcolor, wrapt]
pypi:
  - python: "3.6"
    packages: [tensorflow==1.13.1, h5py<3]
    exclude: [clang, gast, libclang, tensorboard, tensorflow-io-gcs-filesystem, tensorflow-tensorboard, termcolor, wrapt]
remove: [opt/env/include, "opt/env/lib/*/tensorflow*/include", opt/env/share/terminfo, usr/share/doc, usr/share/locale]
