"""The OpenCL kernels beside Eigen and CLBlast. PoCL computes on the CPU, so this says nothing about a GPU."""
