schema: 1
description: 64-bit ARM Linux
os: linux
abi: aarch64
