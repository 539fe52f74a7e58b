"""`fit --model trees` on a long log with many cutoffs, beside DuckDB's windows under LightGBM.

    python benchmarks/logs.py [--rows N] [--cutoffs 12] [--threads 2] [--alone] [--results FILE] [-- FLAGS OF FIT]

The log is made up: a customer for every twenty rows, who buys at a rate of their own and may leave. Each is a set at
cutoffs that are spread evenly over a year, and the target is whether they buy in the next 30 days. Both sides are whole
processes that read the same Parquet files, choose the number of trees on the last cutoff and then learn from all. Each
is scored on a cutoff 30 days later, outside the timing. Memory is the peak of a process and its workers.

With --results, each side's figures are added to that file as they come, and those that it holds are not measured again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

START = np.datetime64("2023-01-01", "ms")
FIRST_CUTOFF, LAST_CUTOFF, HORIZON = 330, 660, 30
ROWS_AN_ID = 20
WINDOWS = (7, 30, 120, 10_000)


def moments(days):
    return START + (np.asarray(days) * 86_400_000).astype("timedelta64[ms]")


def write_data(folder, n_rows, n_cutoffs):
    random, n_ids = np.random.default_rng(0), n_rows // ROWS_AN_ID
    stay, level = np.minimum(random.exponential(1200, n_ids), 720), random.normal(3, 0.5, n_ids)
    shares = random.gamma(1.5, 1, n_ids) * stay
    who = random.choice(n_ids, n_rows, p=shares / shares.sum())
    days = random.random(n_rows) * stay[who]
    kinds = np.array(["food", "drink", "home", "toys", "books"])[random.integers(5, size=n_rows)]
    log = pl.DataFrame(
        {"who": who, "when": moments(days), "paid": random.lognormal(level[who]).round(2), "kind": kinds}
    )
    asked = [
        pl.DataFrame({"who": range(n_ids), "cutoff": moments([cutoff] * n_ids)}).with_columns(
            target=np.bincount(who[(days >= cutoff) & (days < cutoff + HORIZON)], minlength=n_ids) > 0
        )
        for cutoff in [*np.linspace(LAST_CUTOFF, FIRST_CUTOFF, n_cutoffs)[::-1], LAST_CUTOFF + HORIZON]
    ]
    log.sort("when").write_parquet(folder / "log.parquet")
    pl.concat(asked[:-1]).write_parquet(folder / "targets.parquet")
    asked[-1].write_parquet(folder / "test.parquet")


def windows(folder, name, threads):
    """Return an analyst's aggregates of each set, its target and its cutoff."""
    import duckdb

    terms = ["min(age)", "max(age)", "arg_min(paid, age)", "stddev(paid)"]
    for days in WINDOWS:
        kinds = [f"count_if(kind = '{kind}')" for kind in ("food", "drink", "home", "toys", "books")]
        terms += [
            f"{term} FILTER (age <= {days})" for term in ("count(age)", "sum(paid)", "avg(paid)", "max(paid)", *kinds)
        ]
    query = f"""
        SELECT target, epoch(cutoff), {", ".join(f"({term})::FLOAT" for term in terms)}
        FROM (SELECT t.*, paid, kind, epoch(cutoff - "when") / 86400 AS age
              FROM '{folder / name}' t LEFT JOIN '{folder}/log.parquet' l ON l.who = t.who AND "when" < cutoff)
        GROUP BY who, cutoff, target ORDER BY who, cutoff"""
    table = duckdb.connect(config={"threads": threads}).sql(query).pl()
    return table[:, 2:].to_numpy(), table[:, 0].to_numpy(), table[:, 1].to_numpy()


def rival(folder, threads):
    import lightgbm

    x, y, cutoffs = windows(folder, "targets.parquet", threads)
    settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.25, "max_bin": 63}
    settings |= {"force_col_wise": True, "num_threads": threads, "verbose": -1}
    everything, is_last = lightgbm.Dataset(x, y, params=settings).construct(), cutoffs == cutoffs.max()
    early, late = (everything.subset(np.flatnonzero(part).tolist()) for part in (~is_last, is_last))
    trial = lightgbm.train(settings, early, 1000, [late], callbacks=[lightgbm.early_stopping(30, verbose=False)])
    lightgbm.train(settings, everything, trial.best_iteration).save_model(folder / "rival.txt")


def measured(*command):
    """Return a process's output, and its seconds, its CPU seconds with its workers', and their peak memory."""
    began, peak, cpu = time.perf_counter(), 0, {}
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([sys.executable, *map(str, command)], stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            except psutil.Error:
                continue
            time.sleep(0.1)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed.")
        output.seek(0)
        return output.read(), {"seconds": time.perf_counter() - began, "cpu": sum(cpu.values()), "bytes": peak}


def measure_rival(folder, threads):
    import lightgbm
    from sklearn.metrics import roc_auc_score

    _, figures = measured(__file__, "--rival", folder, "--threads", threads)
    x, y, _ = windows(folder, "test.parquet", threads)
    return figures | {"auc": roc_auc_score(y, lightgbm.Booster(model_file=folder / "rival.txt").predict(x))}


def measure_setwise(folder, threads, flags):
    import setwise

    data = [folder / "log.parquet", "--set", "who", "--time", "when", "--targets", folder / "targets.parquet"]
    data += ["--cutoff", "cutoff", "--horizon", f"{HORIZON} days", "--metric", "auc", "--threads", threads]
    output, figures = measured(
        "-m", "setwise", "fit", *data, "--model", "trees", *flags, "-o", folder / "model", "--json"
    )
    scored = setwise.load(folder / "model").evaluate(folder / "log.parquet", targets=folder / "test.parquet")
    return figures | {"auc": scored.scores["model"]["auc"].value, "n_trained": json.loads(output)["n_trained"]}


def kept(path, case, measure):
    """Print and return the figures of a case: those in the file, or else new ones, which are added to it."""
    entries = map(json.loads, path.read_text().splitlines()) if path and path.exists() else []
    figures = next((entry["figures"] for entry in entries if entry["case"] == case), None)
    if figures is None:
        figures = measure()
        if path:
            with path.open("a") as file:
                print(json.dumps({"case": case, "figures": figures}), file=file)
    costs = f"{figures['seconds']:7.1f} s{figures['cpu']:7.1f} CPU s{figures['bytes'] / 1e9:6.2f} GB"
    print(f"{case['side']:20}{costs}   AUC {figures['auc']:.4f}", flush=True)
    return figures


def compare(folder, arguments, flags):
    threads, results = arguments.threads, arguments.results
    case = {"rows": arguments.rows, "cutoffs": arguments.cutoffs, "threads": threads}
    ours = kept(results, case | {"side": "setwise", "flags": flags}, lambda: measure_setwise(folder, threads, flags))
    print(f"Learnt from {ours['n_trained']:,} of {arguments.cutoffs * (arguments.rows // ROWS_AN_ID):,} sets.")
    if arguments.alone:
        return
    theirs = kept(results, case | {"side": "DuckDB and LightGBM"}, lambda: measure_rival(folder, threads))
    ratio = ours["seconds"] / theirs["seconds"]
    print(f"Time: {ratio:.2f} times the rival's. At a million rows and 12 cutoffs the targets are 1.5 and 3 GB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cutoffs", type=int, default=12)
    parser.add_argument("--results", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--alone", action="store_true", help="leave out the rival")
    parser.add_argument("--rival", type=Path, help=argparse.SUPPRESS)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    if arguments.rival:
        rival(arguments.rival, arguments.threads)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder), arguments.rows, arguments.cutoffs)
        compare(Path(folder), arguments, sys.argv[split + 1 :])


if __name__ == "__main__":
    main()
