schema: 1
tensorflow: 1.1
targets: [board]
models:
  digits: {path: models/digits.pb, producer: 2.14.1, inputs: [image], outputs: [probabilities], samples: models/digits.npz}
artifacts: [graphs]
