"""Sums over the elements, pairs and tuples of ragged sets.

Each operation has a plain torch reference (`reference`), a path in linear memory for any device, and Numba kernels
for float32 on the CPU. `dispatch` decides between them.
"""
