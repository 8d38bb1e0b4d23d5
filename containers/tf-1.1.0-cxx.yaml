schema: 1
description: g++ with the C++ headers and library of the real TensorFlow 1.1.0 wheel, to run the iOS demo's core.
debian:
  - packages: [base-files, bash, coreutils, dash, g++]
    exclude: [libasan*, liblsan*, libtsan*, libubsan*, libcurl*, libjansson-dev]
conda:
  # The wheel's library is a Python extension, so it loads only beside libpython.
  - packages: [python 3.6.*]
    exclude: [ca-certificates, "ld_impl*", "libsqlite", ncurses, openssl, pip, readline, setuptools, sqlite, tk, wheel, "xz*"]
archives:
  - name: tensorflow
    version: 1.1.0
    license: Apache-2.0
    pypi: tensorflow/tensorflow-1.1.0-cp36-cp36m-manylinux1_x86_64.whl
    sha256: b6b580912142eaf7ebc1c806d040fed2cc15bcf4422302502f53a65d00d5830b
    size: 31385347
    unpack:
      - {strip: "*/purelib/tensorflow/include", to: opt/tensorflow/include}
      - {strip: "*/purelib/tensorflow/python", only: [_pywrap_tensorflow_internal.so], to: opt/tensorflow/lib}
remove: [opt/env/bin, opt/env/include, opt/env/lib/python3.6, "opt/env/lib/*.a", usr/share, "usr/lib/gcc/*/lto1", "usr/bin/*lto-dump*"]
