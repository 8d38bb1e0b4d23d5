schema: 1
description: nginx, as a WebDAV remote cache on loopback, and openssl for its certificate. They run on the host.
debian:
  - depends: false
    packages: [nginx, openssl, libssl3, libpcre2-8-0, libcrypt1, zlib1g]
remove: [usr/share]
