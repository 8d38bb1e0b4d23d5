schema: 1
description: A small Inception-style digit reader, for the TensorFlow-experimental pod.
tensorflow: "1.1.0" # what the pod holds; a newer graph fails on it
targets: [ios-arm64]
models:
  inception:
    path: models/inception/inception.pb # made by train.py beside it
    inputs: {"image:0": {dtype: float32, shape: [1, 8, 8, 1]}}
    outputs: ["probabilities:0"]
    samples: models/inception/inception.npz
    labels: models/digits/labels.txt
