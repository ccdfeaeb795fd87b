"""The size of an element in each precision."""

ELEMENT_BYTES = {
    "fp64": 8.0,
    "fp64_matrix": 8.0,
    "fp32": 4.0,
    "fp32_matrix": 4.0,
    "tf32": 4.0,
    "fp16": 2.0,
    "bf16": 2.0,
    "fp8": 1.0,
    "int8": 1.0,
    "int4": 0.5,
    "fp4": 0.5625,  # NVFP4: four bits, and an fp8 scale for every 16 elements
}

# Products of narrow operands are written wider: in 16 bits, or as 32-bit integers.
RESULT_BYTES = {**ELEMENT_BYTES, "fp8": 2.0, "fp4": 2.0, "int8": 4.0, "int4": 4.0}
