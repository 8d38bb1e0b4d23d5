schema: 1
description: Bazel 0.4.3 with the tools of its day, JDK 8 and Python 2, for TensorFlow's own Android build.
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
    version: 0.4.3
    license: Apache-2.0
    url: https://github.com/bazelbuild/bazel/releases/download/0.4.3/bazel_0.4.3-linux-x86_64.deb
    sha256: 0cd6592ac2c5548d566fa9f874a386737e76029f5aabe1f04f8320173a05280d
remove: [usr/share/doc, usr/share/locale, usr/share/man]
links:
  usr/bin/awk: mawk
  usr/bin/cc: gcc
  usr/bin/python: python2.7
  usr/bin/python2: python2.7
env:
  JAVA_HOME: /opt/env
