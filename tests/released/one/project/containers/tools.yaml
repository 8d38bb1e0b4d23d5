schema: 1
description: Every key of a container.
debian:
  - {packages: [hello], suite: bookworm, arch: amd64, depends: false, exclude: ["*-doc"], into: opt/hello}
conda:
  - {packages: [tzdata], prefix: opt/zones, exclude: [libgomp]}
pypi:
  - {packages: [six==1.16.0], python: "3.11", exclude: [setuptools], into: opt/site}
archives:
  - name: notes
    version: "1.0"
    license: MIT
    url: http://downloads.example.invalid/notes-1.0.tar.gz
    mirrors: [http://mirror.example.invalid/notes-1.0.tar.gz]
    sha1: 3edaa3895ddbdd743d752fa90545a70406980fcb
    unpack: [{to: /usr/src, strip: "*/src", only: ["*.c", LICENSE], exclude: [skip.c], rename: {.c: .cc}}]
  - {name: tool, url: "http://downloads.example.invalid/tool", sha256: bf664cf84f00f6ed76164c8457fdeaf8e4dee547226e9ffcf8274e2d2246fed9, size: 20, file: usr/bin/tool}
terms: {name: notes, url: "https://example.invalid/terms", instead: write your own}
remove: ["*.a"]
links: {bin: usr/bin}
post_date: [usr/bin/*]
env: {TOOL: /usr/bin/tool}
ships: {notes: {texts: [usr/src/LICENSE], license: MIT}}
