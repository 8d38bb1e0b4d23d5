schema: 1
description: A speech synthesiser, which gives a recogniser something to hear.
debian:
  - packages: [dash, flite, libc-bin]
