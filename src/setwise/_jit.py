"""Numba compilation and threads, configured once.

Kernels are ``nogil`` functions run on threads, never ``parallel=True``: that option changes torch's thread count,
kills forked workers and can abort on concurrent calls.

Numba's cache notices changes to a kernel's own file only. Keep a kernel and every kernel that it calls in one file.
"""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# NumPy scatters about this many cells in the time that it takes to load Numba and a few cached kernels.
_CELLS_A_LOAD = 5e7
_plain_cells = 0


def is_worth_compiling(cells: int) -> bool:
    """Return whether to run a kernel, and not its NumPy twin, which must give the same bits.

    The twins run until they have cost as much as loading Numba would, so a short process never loads it.
    """
    global _plain_cells
    _plain_cells += cells
    return "numba" in sys.modules or _plain_cells > _CELLS_A_LOAD


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like ``numba.njit`` that releases the GIL, and caches wherever a cache can be written."""
    import numba

    from setwise._jit_cache import OptionalCache

    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # Numba found no writable folder.
            dispatcher._cache = OptionalCache(function)
        return dispatcher

    return compile_lazily


def available_threads() -> int:
    """Return the number of cores that this process may use, given its affinity and its container's CPU quota."""
    import joblib

    return joblib.cpu_count()


class cached_property(Generic[Result]):
    """`functools.cached_property` without the lock by which, up to Python 3.11, all instances wait for each other."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def map_threads(function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> list[Result]:
    """Apply ``function`` to each item on up to ``threads`` threads (default: every core), keeping the order."""
    items = list(items)
    threads = min(threads or available_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
