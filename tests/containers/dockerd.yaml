schema: 1
description: A real Docker daemon, which the tests start on the host, on a private socket.
debian:
  - depends: false
    packages: [docker.io, containerd, runc, tini, libseccomp2, libdevmapper1.02.1]
remove: [usr/share, usr/bin/docker, usr/bin/ctr, usr/bin/containerd-stress, usr/bin/containerd-shim, usr/bin/containerd-shim-runc-v1]
