schema: 1
description: AddressSanitizer's runtime, for the CPU back end's tests.
debian:
  - packages: [base-files, coreutils, dash, libasan8, libstdc++6]
