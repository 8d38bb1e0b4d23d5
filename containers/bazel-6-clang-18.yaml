schema: 1
description: Bazel 6.5.0 with its JDK, and clang and lld 18, which compile for every Linux target.
debian:
  - packages: [base-files, bash, coreutils, dash, findutils, grep, libc-bin, libstdc++6, sed, zlib1g]
conda:
  - packages:
      - bazel ==6.5.0
      - clang-18 ==18.1.8
      - lld ==18.1.8
      - llvm-tools-18 ==18.1.8
      - openjdk 11.*
post_date: [opt/env/share/bazel/install/*]
env:
  JAVA_HOME: /opt/env/lib/jvm
