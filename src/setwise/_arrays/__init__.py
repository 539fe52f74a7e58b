"""Arithmetic that is written once, in NumPy, and also runs on the tensors of an ONNX graph, which records it.

Such code may use what `graph.Tensor` understands and the few operations here. It may not look at a value, nor at the
length of the first axis, since a graph knows neither.

`kernels` is imported where it is called, so that a small prediction does not import Numba.
"""

from setwise._arrays.operations import Array, arange, lookup, scatter, sparse_product, take
from setwise._arrays.segments import Moments, Segments

__all__ = ["Array", "Moments", "Segments", "arange", "lookup", "scatter", "sparse_product", "take"]
