"""A whole fit on two threads against one: `python benchmarks/threads.py [--turns N] -- DATA FLAGS OF FIT`.

The two take turns, and the faster run of each counts. The process with one thread is held to one core, since Polars and
DuckDB would else read on both.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time


def seconds(threads, flags):
    cores = sorted(os.sched_getaffinity(0))[:threads]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "setwise", "fit", *flags, "--threads", str(threads), "-o", f"{folder}/model"]
        began = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True, preexec_fn=lambda: os.sched_setaffinity(0, cores))
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("flags", nargs="+")
    arguments = parser.parse_args()
    times = {1: [], 2: []}
    for _ in range(arguments.turns):
        for threads, taken in times.items():
            taken.append(seconds(threads, arguments.flags))
            print(f"--threads {threads}: {taken[-1]:.1f} s", flush=True)
    print(f"Two threads are {min(times[1]) / min(times[2]):.2f} times as fast as one. The target is 1.8.")


if __name__ == "__main__":
    main()
