schema: 1
description: CLBlast, the baseline of the GPU kernels' benchmark, and OpenCL's headers. Mounted into pocl.
debian:
  - packages: [libclblast1, libclblast-dev, opencl-c-headers]
    depends: false
remove: [usr/share, "*.a"]
