schema: 1
description: TensorFlow 1.8.0.
version: "1.8.0"
worker: tf-1.8.0
tables: "1.8.0"
