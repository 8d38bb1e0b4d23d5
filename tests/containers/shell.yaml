schema: 1
description: A shell and little else.
debian:
  - packages: [bash, dash, coreutils, grep, sed, libc-bin]
