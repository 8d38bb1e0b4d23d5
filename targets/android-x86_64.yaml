schema: 1
description: x86-64 Android, for emulators and Chromebooks
os: android
abi: x86_64
api_level: 21
