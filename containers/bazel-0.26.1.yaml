schema: 1
description: Bazel 0.26.1 with the tools of its day, JDK 8 and Python 2, for TensorFlow's own Android build.
debian:
  - suite: bullseye # the last with Python 2
    packages:
      - base-files
      - bash
      - coreutils
      - dash
      - debianutils
      - diffutils
      - file # the NDK's scripts ask it for the host's word size
      - findutils
      - g++ # for protoc and the other tools that run during the build
      - grep
      - gzip
      - lib32stdc++6 # parts of old SDKs are 32-bit programs
      - lib32z1
      - libc-bin
      - libncurses5 # the NDK's clang links it
      - mawk
      - patch
      - python2.7
      - sed
      - tar
      - unzip
      - zip
conda:
  - packages: [openjdk 8.*]
archives:
  - name: bazel
    version: 0.26.1
    license: Apache-2.0
    url: https://github.com/bazelbuild/bazel/releases/download/0.26.1/bazel-0.26.1-linux-x86_64
    sha256: 6c50e142a0a405d3d8598050d6c1b3920c8cdb82a7ffca6fc067cb474275148f
    file: usr/bin/bazel
remove: [usr/share/doc, usr/share/locale, usr/share/man]
links:
  usr/bin/awk: mawk
  usr/bin/cc: gcc
  usr/bin/python: python2.7
  usr/bin/python2: python2.7
env:
  JAVA_HOME: /opt/env
