schema: 1
description: PoCL, an OpenCL driver that computes on the CPU, on which the GPU kernels are verified.
debian:
  # PoCL compiles with clang's library and links with ld; it needs no headers and no other languages' runtimes.
  - packages: [bash, coreutils, dash, libc-bin, ocl-icd-libopencl1, pocl-opencl-icd]
    exclude:
      - "lib32*"
      - "lib*san[0-9]"
      - libc6-i386
      - libclang1-15
      - libgprofng0
      - libnsl-dev
      - libobjc-12-dev
      - libstdc++-12-dev
      - linux-libc-dev
remove: [usr/share/doc, usr/share/locale, usr/share/man]
env:
  POCL_CACHE_DIR: /tmp/pocl
  # Jobs have no /sys, without which PoCL finds no memory and aborts.
  HWLOC_SYNTHETIC: "numa:1(memory=4GB) core:2 pu:1"
