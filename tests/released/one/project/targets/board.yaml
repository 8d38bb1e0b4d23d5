schema: 1
description: A board with a Cortex-A7.
os: linux
abi: armv7
flags: [-mcpu=cortex-a7]
requires: []
runner: self-hosted
