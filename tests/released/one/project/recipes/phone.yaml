schema: 1
tensorflow: 1.1.0
targets: [ios-arm64]
models: {digits: {path: models/digits.pb, labels: models/labels.txt}}
ios: {runtime: source, xcode: "13.4", deployment_target: "13.0"}
