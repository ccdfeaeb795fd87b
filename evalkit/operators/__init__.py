"""FLOPs and bytes from the shape of an operator: GEMM, attention, MoE, convolution and so on."""
