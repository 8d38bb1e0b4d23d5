schema: 1
description: The sandbox of the default engine. It runs on the host, straight from the store.
conda:
  - packages: [bubblewrap ==0.11.1]
    exclude: [libgomp, _openmp_mutex]
