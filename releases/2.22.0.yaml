schema: 1
description: TensorFlow 2.22.0.
version: "2.22.0"
worker: tf-2.22.0
tables: "2.22.0"
