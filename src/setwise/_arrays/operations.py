"""Operations that NumPy lacks, or would not hand to a graph's tensor. Each has its ONNX form in `graph.Tensor`."""

from typing import Any

import numpy as np

from setwise._jit import is_worth_compiling

# A NumPy array, or a tensor of a graph.
Array = Any

_SIGNS = {"add": 0, "max": 1, "min": -1}
_UFUNCS = {"add": np.add, "max": np.fmax, "min": np.fmin}


def is_traced(value: Array) -> bool:
    return hasattr(value, "graph")


def scatter(values: Array, index: Array, count: Array, how: str = "add", start: float | None = None) -> Array:
    """Reduce ``values`` to ``count`` rows by ``add``, ``max`` or ``min``, from 0, ∓infinity or ``start``."""
    if start is None:
        start = -_SIGNS[how] * np.inf if _SIGNS[how] else 0
    if is_traced(values):
        return values.scatter(index, count, how, start)
    out = np.full((count, values.shape[1]), start, np.float64)
    if is_worth_compiling(values.size):
        from setwise._arrays import kernels

        rows = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)
        kernels.scatter_rows(rows, np.ascontiguousarray(index), _SIGNS[how], out)
    else:
        cells = index[:, None] * values.shape[1] + np.arange(values.shape[1])
        _UFUNCS[how].at(out.reshape(-1), cells.ravel(), values.astype(np.float64).ravel())
    return out.astype(values.dtype, copy=False)


def take(table: Array, index: Array) -> Array:
    """Return the rows of ``table`` that ``index`` names."""
    return index.like(table, table.dtype)[index] if is_traced(index) else np.take(table, index, axis=0)


def arange(count: Array) -> Array:
    return count.arange() if is_traced(count) else np.arange(count)


def lookup(keys: Array, known: np.ndarray) -> Array:
    """Return each integer key's place in the sorted array ``known``, or -1."""
    if not len(known):
        return keys * 0 - 1
    if is_traced(keys):
        return keys.lookup(known)
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return np.where(known[places] == keys, places, -1)


def sparse_product(rows: Array, columns: Array, values: Array, count: Array, matrix: Array) -> Array:
    """Multiply ``matrix`` from the left by a sparse one of ``count`` rows that holds ``values`` at those places."""
    if not is_traced(rows) and len(columns) and not 0 <= columns.min() <= columns.max() < len(matrix):
        raise IndexError("A sparse matrix names a row that the dense one lacks.")
    if is_traced(rows) or not is_worth_compiling(2 * len(rows) * matrix.shape[1]):
        return scatter(take(matrix, columns).astype(np.float64) * values[:, None], rows, count)
    from setwise._arrays import kernels

    out = np.zeros((count, matrix.shape[1]))
    places = (np.ascontiguousarray(part, np.int64) for part in (rows, columns))
    kernels.add_products(*places, np.ascontiguousarray(values, np.float64), np.ascontiguousarray(matrix, float), out)
    return out


def stored(beside: Array, weights: np.ndarray, grid: tuple[float, int] | None = None) -> Array:
    """Return float32 weights. A graph holds those on a ``grid``, a step and a number of bits, as integers."""
    if not is_traced(beside):
        return weights.astype(np.float32, copy=False)
    return beside.like(weights, np.float32) if grid is None else beside.on_grid(weights, *grid)


def linear(rows: Array, matrix: Array, *bias: np.ndarray) -> Array:
    """Return ``rows @ matrix.T + bias`` in float32, for a `stored` matrix. In a graph it is what ``shrink`` reads."""
    if is_traced(rows):
        return rows.op("Gemm", matrix, *bias, transB=1, example=np.zeros((1, len(matrix.example)), np.float32))
    out = rows @ matrix.T
    return np.add(out, bias[0].astype(np.float32), out=out) if bias else out


def relu(values: Array) -> Array:
    return values.op("Relu") if is_traced(values) else np.maximum(values, 0)


def silu(values: Array) -> Array:
    return values * (values.op("Sigmoid") if is_traced(values) else np.tanh(values / 2) / 2 + 0.5)
