schema: 1
description: Oclgrind, an OpenCL 1.2 simulator that reports every access out of bounds and every data race.
debian:
  - packages: [bash, coreutils, dash, libc-bin, oclgrind]
    exclude: ["lib32*", libc6-i386]
remove: [usr/share/doc, usr/share/locale, usr/share/man, usr/lib/llvm-14/lib/clang/*/lib]
links:
  usr/lib/x86_64-linux-gnu/libOpenCL.so.1: ../oclgrind/liboclgrind-rt.so
