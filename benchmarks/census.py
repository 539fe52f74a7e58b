"""The census beside a plain brute force, its largest count, and a function of 65,536 pieces.

python benchmarks/census.py [--quick] [--threads N]
"""

import argparse
import resource
import sys
import time

from setwise._jit import available_threads
from setwise.quantized import Grid, Network, census
from setwise.quantized._census.reference import brute_force


def timed(function, *arguments, **options):
    start, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start, time.process_time() - cpu


def sawtooth(folds):
    """A network of width 2 whose function has 2^folds pieces on [0, 1]."""
    first, fold = ([[2], [2]], [0, -1]), ([[2, -4], [2, -4]], [0, -1])
    return Network.from_layers([first, *[fold] * (folds - 1), ([[1, -2]], [0])])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="skip depth 3, width 4 and the larger brute force")
    parser.add_argument("--threads", type=int, default=available_threads(), help="for depth 3, width 4")
    options = parser.parse_args()
    outcomes = []

    def report(name, figure, target, met):
        outcomes.append(met)
        print(f"{name:<46} {figure:<42} target: {target:<18} {'met' if met else 'MISSED'}", flush=True)

    census(depth=3, width=2)  # Compiles the kernels.
    result, seconds, cpu = timed(census, depth=3, width=3, threads=1)
    report("depth 3, width 3: functions", f"{result.functions:,}", "484,537", result.functions == 484_537)
    report("depth 3, width 3: warm, one thread", f"{seconds:.2f} s ({cpu:.2f} s of CPU)", "under 2 s", seconds < 2)

    rates = []
    for depth, width in [(3, 1), (2, 2)] + ([] if options.quick else [(4, 1), (2, 3)]):
        counts, slow, _ = timed(brute_force, depth, width, Grid())
        fast = census(depth=depth, width=width)
        rates.append(counts[0] / slow)
        figure = f"{counts[1]:,} functions, {rates[-1]:,.0f} networks/s"
        agrees = counts == (fast.networks, fast.functions)
        report(f"brute force, depth {depth}, width {width}", figure, "the census agrees", agrees)
    ratio = result.networks / seconds / max(rates)
    report("networks/s over the brute force's best", f"{ratio:,.0f} times", "100,000 times", ratio >= 1e5)

    function, seconds, cpu = timed(sawtooth(16).function)
    figure = f"{seconds:.2f} s ({cpu:.2f} s of CPU)"
    report(f"a function of {len(function.pieces):,} pieces", figure, "seconds", seconds < 10)

    if not options.quick:
        counts = []
        for partitioning in ({}, {"partitions": 700, "seed": 1}):
            result, seconds, cpu = timed(census, depth=3, width=4, threads=options.threads, **partitioning)
            counts.append(result.functions)
            name = f"depth 3, width 4: {result.partitions} partitions, {options.threads} threads"
            report(
                name, f"{result.functions:,} in {seconds:.0f} s ({cpu:.0f} s of CPU)", "under 30 min", seconds < 1800
            )
        report("the two partitionings", f"differ by {abs(counts[0] - counts[1])}", "equal", counts[0] == counts[1])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        report("peak memory", f"{peak:.2f} GB", "under 8 GB", peak < 8)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
