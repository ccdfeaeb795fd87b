"""Times on GPUs that were not measured: the library side of ``evalkit predict``."""
