schema: 1
description: A Wide & Deep Estimator with hashed and crossed columns, trained on generated census-like rows.
tensorflow: "2.15.1"
targets: [openvino-cpu]
models:
  wide-deep:
    path: models/wide-deep/saved_model # made by train.py beside it
    samples: models/wide-deep/generated_rows.csv
artifacts: [graphs]
