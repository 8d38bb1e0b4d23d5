schema: 1
description: TensorFlow 1.7.0.
version: "1.7.0"
worker: tf-1.7.0
tables: "1.7.0"
