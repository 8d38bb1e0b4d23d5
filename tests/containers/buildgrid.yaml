schema: 1
description: The BuildGrid remote execution server, and the PostgreSQL that it needs.
debian:
  - packages: [bash, dash, coreutils, libc-bin, libstdc++6]
conda:
  - packages: [python 3.11.*, postgresql]
pypi:
  - python: "3.11"
    packages: ["buildgrid[database]==0.4.4"]
remove: [opt/env/include, opt/env/share/doc, opt/env/share/man]
