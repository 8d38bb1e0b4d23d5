schema: 1
description: Checks GitHub Actions workflows, and with ShellCheck the scripts in them.
debian:
  - packages: [bash, dash, coreutils, shellcheck]
conda:
  - packages: [actionlint ==1.7.12]
    exclude: ["*python*", pyflakes, shellcheck]
