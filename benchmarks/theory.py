"""Time the theory packages against their targets, on one thread: python benchmarks/theory.py [--quick]."""

import argparse
import time

import numpy as np
from scipy.stats import unitary_group
from threadpoolctl import threadpool_limits

from setwise import separations, single_index, symfunc


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def sampler(draws):
    def scipy_points():
        rng = np.random.default_rng(0)
        return [np.linalg.eigvals(unitary_group.rvs(25, size=1000, random_state=rng)) for _ in range(draws // 1000)]

    _, peer, peer_cpu = timed(scipy_points)
    print(f"SciPy unitary_group and eigvals, {draws:,} draws at N = 25: {peer:.2f} s")
    for name, work in {
        "points": lambda: symfunc.sample_v(25, draws),
        "150 power sums": lambda: symfunc.sample_v_power_sums(25, draws, 150),
    }.items():
        _, wall, cpu = timed(work)
        print(f"  {name}: {wall:.2f} s, {peer / wall:.1f}x as fast ({peer_cpu / cpu:.1f}x by CPU time); target 10x")


def recovers(seed):
    """Run section 6.5 with its own samples, teacher, features and start."""
    rng = np.random.default_rng(seed)
    teacher, student = single_index.Teacher(25, seed=rng), single_index.Student(25, seed=rng)
    sums = symfunc.sample_v_power_sums(25, 50_000, student.degree, seed=rng)
    path = single_index.descend(student, sums, teacher.from_power_sums(sums), teacher.link, seed=rng)
    return min(teacher.summary(path[-1])[:2]) > 0.9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the draws, and two recovery runs")
    quick = parser.parse_args().quick
    symfunc.sample_v(25, 2), symfunc.sample_v_power_sums(25, 2, 2)  # Compile the samplers before timing them.
    sampler(5000 if quick else 50_000)
    widths, wall, cpu = timed(lambda: separations.pairwise_hard_function(2048, 32).width_needed(1 / 6))
    print(f"Sorted coefficients at D = 32: widths {widths}, {wall:.2f} s ({cpu:.2f} s CPU); target: seconds")
    runs, wall, cpu = timed(lambda: [recovers(seed) for seed in range(2 if quick else 10)])
    print(f"Recovery: {sum(runs)} of {len(runs)} in {wall:.1f} s ({cpu:.1f} s CPU); target 8 of 10 in under 30 s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
