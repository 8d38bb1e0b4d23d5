schema: 1
description: 64-bit ARM Android, with MatMul and Conv2D offloaded to the GPU
os: android
abi: arm64-v8a
api_level: 21
requires: [gpu-matmul, gpu-conv]
