schema: 1
description: x86-64 Linux with AVX, which TensorFlow's own wheels also assume
os: linux
abi: x86_64
flags: [-mavx]
