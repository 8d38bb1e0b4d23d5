schema: 1
description: 32-bit ARM Android with NEON
os: android
abi: armeabi-v7a
api_level: 21
