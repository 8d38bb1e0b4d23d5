schema: 1
description: TensorFlow 1.13.1.
version: "1.13.1"
worker: tf-1.13.1
tables: "1.13.1"
