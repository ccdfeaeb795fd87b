"""The classes of operation and access that are counted in a kernel's source code.

Each count is a mean for one work item, and is known without running the kernel.
"""

OPERATIONS = (
    "float_add",
    "float_sub",
    "float_mul",
    "float_div",
    "sqrt",
    "special",  # exp, log, sin, ...
    "int_add",
    "int_sub",
    "int_mul",
    "int_div",
    "logic",  # comparisons, bit operations, shifts, min and max
    "loop",  # iterations
    "barrier",
)
ACCESSES = (
    "local",
    "constant_read",
    "interval_read",
    "continuous_read",
    "identical_read",
    "complex_read",
    "continuous_write",
    "complex_write",
)
CLASSES = (*OPERATIONS, *ACCESSES)

SOURCE_COUNTS = tuple(f"{name}_per_item" for name in CLASSES)
"""The columns of a measurements table, in the order of ``CLASSES``."""
