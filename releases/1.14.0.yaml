schema: 1
description: TensorFlow 1.14.0.
version: "1.14.0"
worker: tf-1.14.0
tables: "1.14.0"
