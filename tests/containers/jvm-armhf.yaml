schema: 1
description: OpenJDK 17 for armhf, to mount beside qemu.
debian:
  - {arch: armhf, depends: false, packages: [libc6, libgcc-s1, libstdc++6, openjdk-17-jre-headless, zlib1g]}
