"""Reading time beside a bare Polars read, and the private memory of a streamed read.

    python benchmarks/reading.py            1 and 10 million rows, as CSV and as Parquet
    python benchmarks/reading.py --stream   5 and 50 million rows of Parquet, in order and scattered (8 GB of disk)
    python benchmarks/reading.py --log      0.3 and 3 million rows of a dated log with text, as CSV, under cutoffs
    python benchmarks/reading.py --log --stream   5 and 50 million dated rows of Parquet, scattered, under cutoffs
    python benchmarks/reading.py --quick    a tenth of the rows

The tables have 8 features, a target, and sets of about 50 rows. The logs have a date written as text, a category and an
amount, about 50 rows a customer and 4 cutoffs for each; a third of the CSV's rows have a sentence. Files go to
--folder, or to a temporary one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl

from setwise._reading.read import read_sets
from setwise._sources import limits

RATIO_TARGET = 2.5
GROWTH_TARGET = 12.0
MEMORY_TARGET_GB = 1.2
LOG_MEMORY_TARGET_GB = 2.0
PART_ROWS = 1_000_000


def parts(n_rows, *, scattered=False):
    random = np.random.default_rng(0)
    for start in range(0, n_rows, PART_ROWS):
        rows = np.arange(start, min(start + PART_ROWS, n_rows))
        ids = random.integers(n_rows // 50, size=len(rows)) if scattered else rows // 50
        features = {f"f{index}": random.normal(size=len(rows)).round(6) for index in range(8)}
        yield pl.DataFrame({"set_id": ids, **features, "target": ids % 2})


def log_parts(n_rows, *, text):
    random = np.random.default_rng(0)
    for start in range(0, n_rows, PART_ROWS):
        count = min(PART_ROWS, n_rows - start)
        moments = np.datetime64("2023-01-01", "ms") + 1000 * random.integers(730 * 86400, size=count)
        columns = {
            "set_id": random.integers(n_rows // 50, size=count),
            "date": pl.Series(moments).dt.to_string("%Y-%m-%d %H:%M:%S"),
            "product": "p" + pl.Series(random.integers(500, size=count)).cast(str),
            "amount": random.lognormal(3, 1, count).round(2),
        }
        frame = pl.DataFrame(columns)
        if text:
            words = [pl.lit("w" + pl.Series(random.zipf(1.5, count) % 5000).cast(str)) for _ in range(8)]
            frame = frame.with_columns(
                review=pl.when(pl.col("set_id") % 3 == 0).then(pl.concat_str(words, separator=" "))
            )
        yield frame


def dated_log(folder, sizes, *, stream):
    results = []
    for n_rows in sizes:
        with tempfile.TemporaryDirectory(dir=folder) as place:
            log, targets = Path(place) / "log", Path(place) / "targets.parquet"
            if stream:
                log.mkdir()
                for index, part in enumerate(log_parts(n_rows, text=False)):
                    part.write_parquet(log / f"part-{index}.parquet")
            else:
                pl.concat(log_parts(n_rows, text=True)).write_csv(log)
            cutoffs = pl.DataFrame({"cutoff": ["2024-01-01", "2024-04-01", "2024-07-01", "2024-10-01"]})
            snapshots = pl.DataFrame({"set_id": np.arange(n_rows // 50)}).join(cutoffs, how="cross")
            snapshots.with_columns(target=np.random.default_rng(0).random(len(snapshots))).write_parquet(targets)
            command = [sys.executable, __file__, "--measure", log, "--targets", targets, *["--stream"] * stream]
            results.append(result := json.loads(subprocess.check_output(command)))
        limit = f" (target: under {LOG_MEMORY_TARGET_GB:g}, {verdict(result['gb'] < LOG_MEMORY_TARGET_GB)})" * stream
        cost = f"{result['seconds']:.1f} s, {result['gb']:.2f} GB private"
        print(f"{n_rows:>11,} rows, {result['sets']:,} sets: {cost}{limit}")
    for key, word in (("seconds", "time"), ("gb", "memory")):
        growth = results[1][key] / results[0][key]
        print(
            f"ten times the rows: {growth:.1f} times the {word} "
            f"(target: at most {GROWTH_TARGET:g}, {verdict(growth <= GROWTH_TARGET)})"
        )


def best_times(tasks, repeats):
    """The least wall time of each task, taking them in turns so that they share the machine's moods."""
    times = [[] for _ in tasks]
    for _ in range(repeats):
        for task, taken in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def verdict(met):
    return "met" if met else "MISSED"


def beside_polars(folder, sizes, repeats):
    for ending, bare in (("csv", pl.read_csv), ("parquet", pl.read_parquet)):
        ours = []
        for n_rows in sizes:
            path = folder / f"table.{ending}"
            getattr(pl.concat(parts(n_rows)), f"write_{ending}")(path)
            polars, setwise = best_times([lambda: bare(path), lambda: read_sets(path)], repeats)  # noqa: B023
            ours.append(setwise)
            ratio = setwise / polars
            print(
                f"{ending:8}{n_rows:>11,} rows: Polars {polars:.3f} s, setwise {setwise:.3f} s, "
                f"{ratio:.2f} times (target: at most {RATIO_TARGET}, {verdict(ratio <= RATIO_TARGET)})"
            )
            path.unlink()
        print(f"{ending:8}ten times the rows: {ours[1] / ours[0]:.1f} times the time")


def measure(path, targets):
    """Run in a fresh process. Private memory is Linux's RssAnon, which leaves out pages mapped from files."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.01):
            status = Path("/proc/self/status").read_text()
            peak[0] = max(peak[0], int(status.split("RssAnon:")[1].split()[0]) * 1024)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        sets = read_sets(path, **({"targets": targets, "time": "date", "cutoff": "cutoff"} if targets else {}))
    finally:
        done.set()
    print(json.dumps({"seconds": time.perf_counter() - start, "gb": peak[0] / 1e9, "sets": len(sets)}))


def streamed(folder, sizes):
    for scattered in (False, True):
        order, seconds = "scattered" if scattered else "in order", []
        for n_rows in sizes:
            with tempfile.TemporaryDirectory(dir=folder) as table:
                for index, part in enumerate(parts(n_rows, scattered=scattered)):
                    part.write_parquet(Path(table) / f"part-{index}.parquet")
                result = json.loads(subprocess.check_output([sys.executable, __file__, "--measure", table]))
            seconds.append(result["seconds"])
            print(
                f"{order:10}{n_rows:>11,} rows, {result['sets']:,} sets: {result['seconds']:.1f} s, "
                f"{result['gb']:.2f} GB "
                f"private (target: under {MEMORY_TARGET_GB}, {verdict(result['gb'] < MEMORY_TARGET_GB)})"
            )
        growth = seconds[1] / seconds[0]
        print(
            f"{order:10}ten times the rows: {growth:.1f} times the time "
            f"(target: at most {GROWTH_TARGET:g}, {verdict(growth <= GROWTH_TARGET)})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.add_argument("--log", action="store_true")
    parser.add_argument("--targets", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        if options.stream:  # Also the smaller log, so that both sizes take the same path.
            limits.STREAM_CELLS = 0
        measure(options.measure, options.targets)
        return
    small = (5_000_000 if options.stream else 300_000 if options.log else 1_000_000) // (10 if options.quick else 1)
    print(f"Polars {pl.__version__}, {pl.thread_pool_size()} threads")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        if options.log:
            dated_log(Path(folder), (small, 10 * small), stream=options.stream)
        elif options.stream:
            streamed(Path(folder), (small, 10 * small))
        else:
            beside_polars(Path(folder), (small, 10 * small), repeats=3)


if __name__ == "__main__":
    main()
