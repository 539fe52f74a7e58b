"""`pair_relu_sum` beside its peers: forward and backward, 64 channels, ragged batches, warm, with equal results.

python benchmarks/pairs.py                       # every peer that is installed; needs the bench extra
python benchmarks/pairs.py --quick               # torch-geometric alone, at sizes 64 and 1,024
python benchmarks/pairs.py --plot docs/pairs.png
"""

import argparse
from importlib.util import find_spec

import torch
from peers import PAIR_SUMS
from timing import in_turns, peak_bytes, ragged_sizes, timed, two_thread_gain

from setwise._files import write_atomic
from setwise._render.figures import figure_bytes, new_figure, series_style

# The largest size that each peer is given: the edge list runs out of memory, and the padded form out of time.
LARGEST = {"torch-geometric": 1024, "torch.compile": 4096}
TARGETS = [
    (64, "torch-geometric", 30),
    (1024, "torch-geometric", 300),
    (16, "fastest", 1.5),
    (64, "fastest", 1.5),
    (1024, "fastest", 10),
    (16384, "KeOps", 150),
]


def measure(size, names, threads, device):
    """Return microseconds a row, by name and thread count."""
    rows = (16_384 if size <= 64 else 4096) * (1 if device == "cpu" else 16)
    sizes, found, expected = ragged_sizes(size, rows), {}, None
    torch.manual_seed(0)
    u, v, gradient = torch.randn(3, int(sizes.sum()), 64, device=device)
    # No u + v is exactly zero, where KeOps gives ReLU a slope of 1 and torch a slope of 0.
    u, v = (u * 2**16).round() / 2**16, ((v * 2**16).round() + 0.5) / 2**16
    inputs = u.requires_grad_(), v.requires_grad_(), gradient, sizes
    for count in threads:
        torch.set_num_threads(count)
        works, first = {}, {}
        for name in (name for name in names if size <= LARGEST.get(name, size)):
            works[name], unpack = PAIR_SUMS[name](*inputs)
            first[name], result = timed(works[name])
            expected = expected or unpack(result)
            for got, wanted in zip(unpack(result), expected, strict=True):
                torch.testing.assert_close(got, wanted, rtol=0, atol=2e-3 * float(wanted.abs().max()))
        # A call of many seconds is its own best estimate, once an earlier size has compiled the code.
        repeated = {name: work for name, work in works.items() if name != "KeOps" or size <= 4096}
        warm = first | dict(zip(repeated, in_turns(repeated.values(), 5), strict=True))
        for name, seconds in warm.items():
            memory = f"{peak_bytes(works[name], device) / 1e6:.0f}" if name in repeated and count == threads[0] else ""
            found[name, count] = 1e6 * seconds / len(u)
            compiling = max(first[name] - seconds, 0)
            print(f"{size:6}{count:8}  {name:17}{found[name, count]:10.4g}{compiling:12.1f}{memory:>9}", flush=True)
    if size >= 64 and {1, 2} <= set(threads):
        gain = two_thread_gain(PAIR_SUMS["setwise"](*inputs)[0])
        print(f"N = {size}: two threads are {gain:.2f} times one; target 1.7", "met" if gain >= 1.7 else "MISSED")
    return found


def plot(results, threads, path):
    figure, (axis,) = new_figure(width=6.4, height=3.8)
    for index, name in enumerate(PAIR_SUMS):
        points = [(size, found[name, threads]) for size, found in results.items() if (name, threads) in found]
        if points:
            axis.loglog(*zip(*points, strict=True), label=name, **series_style(index))
    axis.set_xticks(list(results), [f"{size:,}" for size in results])
    axis.set_xticks([], minor=True)
    axis.set(
        xlabel="mean set size", ylabel="microseconds an element", title=f"Pair sum and its gradient, {threads} threads"
    )
    axis.legend(frameon=False)
    write_atomic(path, figure_bytes(figure))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sizes", nargs="+", type=int, default=[16, 64, 256, 1024, 16384])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    names = [name for name in PAIR_SUMS if name != "KeOps" or find_spec("pykeops")][: 2 if arguments.quick else None]
    print("  size threads  method             µs a row   compile s  peak MB")
    sizes = [64, 1024] if arguments.quick else arguments.sizes
    results = {size: measure(size, names, arguments.threads, arguments.device) for size in sizes}
    for size, peer, target in TARGETS:
        for count in arguments.threads:
            times = {name: time for (name, used), time in results.get(size, {}).items() if used == count}
            ours = times.pop("setwise", None)
            rival = min(times, key=times.get) if peer == "fastest" and times else peer
            if rival in times:
                ratio = times[rival] / ours
                print(
                    f"N = {size}, {count} threads: {ratio:.1f} times {rival}; target {target}",
                    "met" if ratio >= target else "MISSED",
                )
    if arguments.plot:
        plot(results, arguments.threads[-1], arguments.plot)


if __name__ == "__main__":
    main()
