schema: 1
description: TensorFlow 2.15.1.
version: "2.15.1"
worker: tf-2.15.1
tables: "2.15.1"
