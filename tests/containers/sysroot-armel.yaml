schema: 1
description: glibc with armeabi-v7a's float ABI, and libc++ 18 as in NDK r27, to stand in for the NDK's sysroot.
debian:
  - suite: trixie
    depends: false
    packages:
      - libc6-armel-cross
      - libc6-dev-armel-cross
      - libgcc-14-dev-armel-cross
      - libgcc-s1-armel-cross
      - linux-libc-dev-armel-cross
  - suite: trixie
    arch: armel
    depends: false
    packages: [libc++-18-dev, libc++abi-18-dev]
remove: [usr/share, usr/include, "usr/lib/gcc-cross/*san*"]
