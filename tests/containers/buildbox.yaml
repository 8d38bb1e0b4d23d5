schema: 1
description: A remote execution worker. It has a shell and a C library, and no compiler.
debian:
  - suite: sid
    packages: [buildbox, bash, dash, coreutils, libc-bin]
