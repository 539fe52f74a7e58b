"""Numba compilation and threads, configured once.

Kernels are ``nogil`` functions run on threads, never ``parallel=True``: that option changes torch's thread count,
kills forked workers and can abort on concurrent calls.

Numba's cache notices changes to a kernel's own file only. Keep a kernel and every kernel that it calls in one file.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like ``numba.njit`` that releases the GIL, and caches wherever a folder is writable."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # Numba found no writable folder.
            return numba.njit(nogil=True, **options)(function)

    return compile_lazily


def available_threads() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> list[Result]:
    """Apply ``function`` to each item on up to ``threads`` threads (default: every core), keeping the order."""
    items = list(items)
    threads = min(threads or available_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
