schema: 1
description: The protocol buffer compiler that matches TensorFlow 2.14's runtime. Bazel needs a newer one, so it lives apart.
conda:
  - packages: [libprotobuf ==3.21.12]
    exclude: [libgomp, _openmp_mutex]
remove: [opt/env/include]
