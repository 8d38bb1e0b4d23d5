schema: 1
tensorflow: 2.14.1
targets: [openvino-cpu]
models: {digits: {path: models/digits.pb}}
