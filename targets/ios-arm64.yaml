schema: 1
description: iPhones and iPads
os: ios
abi: arm64
runner: macos-15-intel # has Xcode, and can run Docker for the Linux containers
