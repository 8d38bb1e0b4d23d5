schema: 1
description: 32-bit ARM Linux with NEON and hard floats, such as a Raspberry Pi 2 or later
os: linux
abi: armv7
