schema: 1
description: OpenJDK 17 for armel, which passes floats as armeabi-v7a does, and qemu to run it.
debian:
  - packages: [dash, qemu-user]
  - arch: armel
    depends: false
    packages: [libatomic1, libc6, libffi8, libgcc-s1, libstdc++6, openjdk-17-jre-headless, zlib1g]
remove: [usr/share, "usr/bin/qemu-[!a]*", "*/gconv"]
