schema: 1
archives:
  - name: notes
    version: "1.0"
    license: MIT
    url: http://downloads.example.invalid/notes-1.0.tar.gz
    mirrors: [http://mirror.example.invalid/notes-1.0.tar.gz]
    sha1: 3edaa3895ddbdd743d752fa90545a70406980fcb
    unpack: [{to: /usr/src, strip: "*/src", only: ["*.c", LICENSE], exclude: [skip.c], rename: {.c: .cc}}]
  - {name: tool, url: "http://downloads.example.invalid/tool", sha256: bf664cf84f00f6ed76164c8457fdeaf8e4dee547226e9ffcf8274e2d2246fed9, size: 20, file: usr/bin/tool}
