schema: 1
description: A real browser, for report.html.
debian:
  - packages: [bash, dash, coreutils, chromium-headless-shell, fonts-dejavu-core]
    exclude: [libllvm*, libgl1-mesa-dri, libz3*, "*icon-theme", systemd*, perl*, libperl*]
