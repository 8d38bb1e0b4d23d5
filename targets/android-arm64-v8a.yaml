schema: 1
description: 64-bit ARM Android
os: android
abi: arm64-v8a
api_level: 21
