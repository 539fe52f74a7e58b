"""Timing and memory helpers that the speed benchmarks share."""

import threading
import time
from pathlib import Path

import numpy as np
import torch


def ragged_sizes(size, rows, seed=0):
    """Return about ``rows`` rows in sets whose sizes are uniform from size/2 to 3 size/2, and at least two sets."""
    return np.random.default_rng(seed).integers(size // 2, 3 * size // 2 + 1, max(2, rows // size))


def timed(work):
    began = time.perf_counter()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def median_seconds(work, budget):
    """Return the median time of warm calls, repeated for about ``budget`` seconds."""
    times = [timed(work)[0]]
    while sum(times) < budget:
        times.append(timed(work)[0])
    return float(np.median(times))


def in_turns(works, rounds=7):
    """Return each work's median time. They take turns, so that a slow spell of the machine falls on all alike."""
    return np.median([[median_seconds(work, 0.15) for work in works] for _ in range(rounds)], 0)


def two_thread_gain(work):
    def on(threads):
        return lambda: (torch.set_num_threads(threads), work())

    one, two = in_turns([on(1), on(2)], 15)
    return one / two


def private_bytes(pid="self"):
    """Return a Linux process's anonymous resident memory, which leaves out mapped files."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("RssAnon"):
            return int(line.split()[1]) * 1024
    return 0


def peak_bytes(work, device="cpu"):
    """Return how far memory rises during one call, with the allocator's spare memory handed back first."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
    samples, done = [private_bytes()], threading.Event()

    def watch():
        while not done.wait(0.0005):
            samples.append(private_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = work()
    samples.append(private_bytes())
    done.set()
    watcher.join()
    del result
    return max(samples) - samples[0]
