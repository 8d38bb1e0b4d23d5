schema: 1
description: OpenVINO with NumPy and FarmHash, and no TensorFlow, as on the machine that serves the model.
debian:
  - packages: [base-files, bash, coreutils, dash, libc-bin, libstdc++6, zlib1g]
conda:
  - packages: [python 3.11.*]
pypi:
  - python: "3.11"
    packages: [openvino==2026.5.1, pyfarmhash==0.5.1, numpy]
    exclude: [openvino-telemetry]
remove: ["*/libopenvino_intel_gpu_plugin.so*", "*/libopenvino_intel_npu*"]
