"""The stock ops whose float32 kernel is the back end's own, with or without a hint."""

#: Each with its file in bazel/cpu/kernels.
TAKEN_OPS = {
    "AvgPool": "pool",
    "BatchMatMul": "product",
    "BatchMatMulV2": "product",
    "BatchMatMulV3": "product",
    "Conv2D": "conv",
    "Conv2DBackpropInput": "transposed",
    "Conv3D": "conv",
    "DepthwiseConv2dNative": "depthwise",
    "MatMul": "product",
    "MaxPool": "pool",
    "ResizeBilinear": "resize",
    "ResizeNearestNeighbor": "resize",
    "Softmax": "softmax",
}
