schema: 1
description: The last OpenVINO with the Model Optimizer, to mount beside TensorFlow and try the cut list on.
pypi:
  - python: "3.11"
    packages: [openvino-dev==2024.6.0]
    exclude: [numpy, openvino-telemetry]
    into: site
