schema: 1
description: TensorFlow 1.9.0.
version: "1.9.0"
worker: tf-1.9.0
tables: "1.9.0"
