schema: 1
description: Every key of a slim build.
tensorflow: "2.14.1"
targets: [board, linux-x86_64-gpu, android-arm64-v8a, android-universal]
models:
  digits:
    path: models\digits.pb
    producer: "2.14.1"
    inputs: {"image:0": {dtype: Float32, shape: [-1, 8, 8, 1]}}
    outputs: ["probabilities:0"]
    samples: models/digits.npz
    labels: models/labels.txt
    image: {mean: 255, std: -255}
    picture: models/picture.png
  later:
    url: http://downloads.example.invalid/tiny.tar.gz
    sha256: 30631dbff0fee1e4eb43b8b3e1d56fbe7c7c6c1db8ee6ecb0d2aea92ee6a4791
    member: models/tiny.pb
ops: [Tanh, Sigmoid]
artifacts: [library, graphs, demo]
library:
  size_budget: 2.5 MB
  size_budgets: {board: 2_600_000, android-arm64-v8a: 3 MiB}
  jni: true
app_id: com.example.digits
