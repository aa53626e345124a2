"""Prints the microseconds that NumPy takes for ../workloads.cpp's int64_product. It lasts seconds, so runs once."""

import time

import numpy as np

a, b = np.random.default_rng(0).integers(100, size=(2, 1500, 1500), dtype=np.int64)
start = time.perf_counter()
np.matmul(a, b)
print((time.perf_counter() - start) * 1e6)
