"""opkiln's library beside LiteRT and ONNX Runtime. The scripts of `inside/` run in containers."""
