schema: 1
description: Runs a built library, natively on x86_64 and under qemu for ARM.
debian:
  - packages: [dash, libc6, libgcc-s1, qemu-user]
remove: [usr/share, "usr/bin/qemu-[!a]*"]
