"""Whole processes, timed from outside: start-up, file to predictions beside torch-geometric, and streaming.

python benchmarks/processes.py startup
python benchmarks/processes.py race FOLDER      # FOLDER holds the tables of tables.py
python benchmarks/processes.py stream           # needs 8 GB of disk
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import accuracy_score, roc_auc_score
from tables import TABLES, path_of
from timing import private_bytes

from setwise import load

SETWISE = [sys.executable, "-m", "setwise"]
SINGLE = ["--model", "deepsets", "--members", "1"]
# One process for both steps, as the peer has.
BOTH = """
import contextlib, sys
from setwise._cli import main
words, middle = sys.argv, sys.argv.index("predict")
for sys.argv in (words[:middle], words[middle - 1 :]):
    with contextlib.suppress(SystemExit):
        main()
"""
# A child's peak counts what it inherited before it started, so it is started from a small process.
RESIDENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(command, folder):
    """Return the seconds and the peak private bytes of a process."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, private_bytes(process.pid))
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - began, peak


def startup(folder, _):
    predict = [*SETWISE, "predict", "model", "data.csv", "-o", "out.csv"]
    run([*SETWISE, "example", "closest_pair", "-o", "data.csv", "--sets", "100"], folder)
    run([*SETWISE, "fit", "data.csv", "-o", "model", "--epochs", "20"], folder)
    if not {"deepsets", "pairwise"} & set(load(folder / "model").summary.blend):
        sys.exit("The blend holds no network, so its start says nothing about theirs.")
    run([*SETWISE, "export", "model", "-o", "model.onnx"], folder)
    commands = [[*SETWISE, "--help"], predict, [*SETWISE, "predict", "model.onnx", "data.csv", "-o", "out.csv"]]
    helping, predicting, exported = np.median([[run(command, folder)[0] for command in commands] for _ in range(5)], 0)
    print(f"--help: {helping:.2f} s (target 0.4)")
    print(f"predict: {predicting:.2f} s, {predicting / exported:.2f} times predict from ONNX (target 1.5)")
    pl.read_csv(folder / "data.csv").filter(set_id=0).write_csv(folder / "one.csv")
    command = [*SETWISE, "predict", "model.onnx", "one.csv", "-o", "out.csv"]
    seconds = np.median([run(command, folder)[0] for _ in range(5)])
    peak = int(subprocess.check_output([sys.executable, "-c", RESIDENT, *command], cwd=folder).split()[-1])
    print(f"predict from ONNX, one set: {seconds:.2f} s (target 1), {peak / 1e3:.0f} MB resident (target 200)")


def race(folder, tables):
    for name in ("jets_top_pythia", "dales_lidar"):
        path, table = path_of(tables, name), TABLES[name]
        frame = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
        tested = pl.col("set_id").is_in(
            pl.read_csv(Path(tables, f"{name}.folds.csv")).filter(fold=0)["set_id"].to_list()
        )
        frame.filter(~tested).write_parquet(folder / "train.parquet")
        frame.filter(tested).write_parquet(folder / "test.parquet")
        truth = frame.filter(tested).unique("set_id", maintain_order=True)["target"]
        flags = [word for key, value in table.flags.items() for word in (f"--{key}", value)]
        peer = [sys.executable, Path(__file__).resolve().with_name("geometric_deepsets.py"), *table.flags.values()]
        goal, allowed = score_and_seconds(peer, folder, truth, table.metric)
        print(f"{name}, torch-geometric: {table.metric} {goal:.4f} in {allowed:.1f} s")
        for epochs in (1, 2, 4, 6, 8, 12, 16):
            fit = ["fit", "train.parquet", "-o", "model", *flags, *SINGLE, "--epochs", str(epochs)]
            command = [sys.executable, "-c", BOTH, *fit, "predict", "model", "test.parquet", "-o", "out.csv"]
            score, seconds = score_and_seconds(command, folder, truth, table.metric)
            print(f"  setwise, {epochs} epochs: {score:.4f} in {seconds:.1f} s", flush=True)
            if score >= goal:
                print(f"  setwise reaches that score in {seconds / allowed:.2f} of the time (target 0.33)")
                break


def score_and_seconds(command, folder, truth, metric):
    """Return the score of the out.csv that a command writes, and its median time in three runs."""
    (folder / "out.csv").unlink(missing_ok=True)
    seconds, out = np.median([run(command, folder)[0] for _ in range(3)]), pl.read_csv(folder / "out.csv")
    if metric == "auc":
        return roc_auc_score(truth, out["probability_1"]), seconds
    return accuracy_score(truth, out["prediction"]), seconds


def write_parts(folder, rows):
    """Sets of 50 rows, each scattered over every file."""
    folder.mkdir()
    random, n_sets, part = np.random.default_rng(0), rows // 50, 1_000_000
    label = random.integers(2, size=n_sets)
    for index in range(rows // part):
        owner = random.integers(n_sets, size=part)
        values = random.standard_normal((8, part), np.float32) + np.float32(0.1) * label[owner].astype(np.float32)
        columns = {"set_id": owner, **{f"x{k}": column for k, column in enumerate(values)}, "target": label[owner]}
        pl.DataFrame(columns).write_parquet(folder / f"{index:03}.parquet", compression="uncompressed")


def stream(folder, _):
    passes = []
    for rows in (5_000_000, 50_000_000):
        write_parts(folder / str(rows), rows)
        fit = run(
            [*SETWISE, "fit", str(rows), "-o", "model", "--model", "deepsets", "--members", "1", "--epochs", "1"],
            folder,
        )
        predict = run([*SETWISE, "predict", "model", str(rows), "-o", "out.parquet"], folder)
        passes.append((fit[0], predict[0]))
        for name, (seconds, peak) in (("fit, one pass", fit), ("predict", predict)):
            print(f"{rows:,} rows, {name}: {seconds:.0f} s, {peak / 1e9:.2f} GB private (target 2)", flush=True)
    print(
        "Ten times the rows: {:.1f} times the time to fit, {:.1f} to predict (target 12)".format(
            *np.divide(*passes[::-1])
        )
    )
    random = np.random.default_rng(0)
    pl.DataFrame({"set_id": 0, **{f"x{k}": random.normal(size=10**6) for k in range(8)}}).write_parquet(
        folder / "one.parquet"
    )
    pl.read_parquet(folder / "5000000" / "000.parquet").filter(pl.col("set_id") < 1000).write_parquet(
        folder / "few.parquet"
    )
    for model in ("deepsets", "pairwise"):
        run(
            [*SETWISE, "fit", "few.parquet", "-o", "model", "--model", model, "--members", "1", "--epochs", "3"], folder
        )
        seconds, peak = run([*SETWISE, "predict", "model", "one.parquet", "-o", "out.csv"], folder)
        print(f"One set of a million rows, {model}: {seconds:.1f} s, {peak / 1e9:.2f} GB private")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["startup", "race", "stream"])
    parser.add_argument("folder", nargs="?")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"startup": startup, "race": race, "stream": stream}[arguments.part](Path(folder), arguments.folder)


if __name__ == "__main__":
    main()
