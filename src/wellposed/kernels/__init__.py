"""All Numba code. Kernels take plain arrays and NamedTuples, and release the GIL."""
