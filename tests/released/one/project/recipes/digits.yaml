# yaml-language-server: $schema=../schemas/recipe.json
schema: 1
# The app's runtime. `opkiln list` shows the other releases and targets.
tensorflow: "2.14.1"
targets: [linux-x86_64, linux-armv7]
models:
  "digits":
    path: "models/digits.pb"
    # Inferred from the model. The graph is cut at these; null is a size that varies.
    inputs:
      "image:0": {dtype: float32, shape: [null, 8, 8, 1]}
    outputs: ["probabilities:0"]
    # samples: samples.npz  # real inputs as arrays "in|TENSOR"; without it, the proof uses seeded ones
    # labels: labels.txt    # one class name a line, for the demo
artifacts: [library, graphs, demo]
