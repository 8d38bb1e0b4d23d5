schema: 1
tensorflow: own-slim
targets: [linux-aarch64]
ops: [Relu]
artifacts: [library]
library: {jni: false}
