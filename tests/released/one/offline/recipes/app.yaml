schema: 1
tensorflow: notes
targets: [linux-armv7]
artifacts: [graphs]
models:
  tiny:
    url: http://downloads.example.invalid/tiny.tar.gz
    sha256: 30631dbff0fee1e4eb43b8b3e1d56fbe7c7c6c1db8ee6ecb0d2aea92ee6a4791
    member: models/tiny.pb
    producer: notes
