schema: 1
description: TensorFlow 1.1.0's own Android library, jar and camera demo.
tensorflow: "1.1.0"
targets: [android-armeabi-v7a]
models:
  inception:
    path: models/inception/inception.pb # made by train.py beside it
    inputs: {"image:0": {dtype: float32, shape: [1, 8, 8, 1]}}
    outputs: ["probabilities:0"]
    samples: models/inception/inception.npz
    labels: models/digits/labels.txt
app_id: org.tensorflow.demo
