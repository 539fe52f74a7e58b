"""Which path may run, and how a kernel's work is spread over torch's threads."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from setwise._jit import map_threads

Result = TypeVar("Result")

# Below about this many multiply-adds, waking a second thread costs more than it saves.
_LEAST_WORK_PER_THREAD = 200_000
_TEAM_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def is_eager(*tensors: Tensor | None) -> bool:
    """Whether a custom backward may be used: no `torch.func` transform, forward-mode tangent or export is active."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return False
    return all(tensor is None or forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)


def suits_kernels(*tensors: Tensor | None, dtypes: Sequence[torch.dtype] = (torch.float32,)) -> bool:
    """Whether the Numba kernels can take these tensors."""
    plain = all(tensor is None or (tensor.is_cpu and tensor.dtype in dtypes) for tensor in tensors)
    return plain and not torch.is_autocast_enabled("cpu") and is_eager(*tensors)


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a C-contiguous NumPy view of a CPU tensor, copying only if it is strided."""
    return tensor.detach().contiguous().numpy()


def weight_array(weights: Tensor | None, like: Tensor) -> np.ndarray:
    """Return one weight for each row of ``like``: ones where there are none."""
    return as_array(like.new_ones(like.shape[0]) if weights is None else weights)


def reference_gradients(
    function: Callable[..., Any], inputs: Sequence[Tensor | None], needed: Sequence[bool], gradients: Any
) -> tuple[Tensor | None, ...]:
    """Differentiate ``function(*inputs)`` with autograd, inside a backward pass that has no kernel for its case."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the inputs apart when one tensor was passed twice, or one was computed from another.
        views = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = [view for view, need in zip(views, needed, strict=True) if need and view is not None]
        outputs = function(*views)
        found = iter(torch.autograd.grad(outputs, wanted, gradients, create_graph=create_graph, allow_unused=True))
    return tuple(next(found) if need else None for need in needed)


def split_by_cost(costs: np.ndarray, per_thread: int = 1) -> list[tuple[int, int]]:
    """Cut items into contiguous ranges of about equal cost in multiply-adds, one or a few for each thread.

    A few let a thread that runs faster take more, which pays where a range has no state of its own to set up.
    """
    if torch.get_num_threads() == 1 or len(costs) < 2:
        return [(0, len(costs))]
    running = np.cumsum(costs, dtype=np.float64)
    parts = int(min(torch.get_num_threads(), running[-1] // _LEAST_WORK_PER_THREAD))
    parts *= int(np.clip(running[-1] // (20 * _LEAST_WORK_PER_THREAD * max(parts, 1)), 1, per_thread))
    if parts < 2:
        return [(0, len(costs))]
    cuts = np.searchsorted(running - costs / 2, running[-1] / parts * np.arange(1, parts)).tolist()
    return [(first, last) for first, last in pairwise([0, *cuts, len(costs)]) if last > first]


def run_ranges(task: Callable[[int, int], Result], ranges: Sequence[tuple[int, int]]) -> list[Result]:
    """Run ``task(first, last)`` for each range at once, and return the results in order.

    The tasks run on torch's own OpenMP threads where those can be reached. After every torch operation these threads
    spin for some milliseconds, so a separate pool would have to fight them for the cores. Within the team, torch
    operations that a task calls stay on its thread.
    """
    start_team = _openmp_entry()
    if len(ranges) == 1 or start_team is None:
        return map_threads(lambda bounds: task(*bounds), ranges, torch.get_num_threads())
    waiting = list(enumerate(ranges))[::-1]
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    inference = torch.is_inference_mode_enabled()

    def work(_: object) -> None:
        try:
            with torch.inference_mode(inference), torch.no_grad():
                while True:
                    try:
                        position, bounds = waiting.pop()
                    except IndexError:
                        return
                    results[position] = task(*bounds)
        except BaseException as error:  # An exception cannot cross the C callback, so it is carried over.
            failures.append(error)

    start_team(_TEAM_TASK(work), None, torch.get_num_threads(), 0)
    if failures:
        raise failures[0]
    if len(results) < len(ranges):  # Only an interrupt just outside the `try` above loses a range.
        raise KeyboardInterrupt
    return [results[position] for position in range(len(ranges))]


@functools.cache
def _openmp_entry() -> Any:
    try:
        entry = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    entry.argtypes = [_TEAM_TASK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    entry.restype = None
    return entry
