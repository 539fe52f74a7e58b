"""Questions about real databases, put through the command line and scored beside their rivals.

    python benchmarks/databases.py FOLDER [--questions NAME ...] [--inner] [--rival] [--results FILE] [-- FLAGS OF FIT]

FOLDER holds protocol.py, which says how a question is put and scored, and a folder for each database with its tables,
database.json and labels. The ratio is our error over the best rival's. --inner holds out the last training cutoffs
and never reads a test label: develop with it. It has no ratio, since the rivals were scored on the test labels.
--rival also runs FOLDER's plain rival, for its CPU seconds: those of its work, without its imports and its reading.
Each result is kept as it comes, and a run that was stopped goes on from there.
"""

import argparse
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl


def load_protocol(folder):
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("protocol", folder / "protocol.py")
    protocol = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(protocol)
    return protocol


def setwise(*arguments):
    """Run a command, and return its JSON and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "setwise", *map(str, arguments), "--json"], capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode()[-2000:])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(done.stdout), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rival_seconds(database, name):
    command = [sys.executable, "-B", database.parent / "rival.py", database, "--questions", name, "--rivals", "windows"]
    line = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(line[line.index("{") :])["cpu_seconds"]


def write_folder(tables, path):
    path.mkdir()
    for name, table in tables.items():
        table.write_parquet(path / f"{name}.parquet")
    return path


def scored_labels(database, name, question, inner):
    """Return the question with the cutoffs to score as its test cutoffs, and their labels."""
    labels = pl.scan_parquet(database / "labels" / f"{name}.parquet")
    if not inner:
        return question, labels.filter(pl.col("part") == "test").collect()
    count = min(len(question["test_cutoffs"]), len(question["train_cutoffs"]) // 3)
    cutoffs = question["train_cutoffs"][-count:]
    first = pl.Series(cutoffs).str.to_datetime().min()
    labels = labels.filter(pl.col("part") == "train", pl.col("cutoff") >= first).collect()
    return question | {"test_cutoffs": cutoffs}, labels


def run(protocol, database, name, inner, fit_flags):
    about, tables = protocol.load(database)
    question, labels = scored_labels(database, name, about["questions"][name], inner)
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        model, targets, output = scratch / "model.setwise", scratch / "targets.parquet", scratch / "out.parquet"
        early = write_folder(protocol.for_fit(about, tables, question), scratch / "early")
        whole = write_folder(protocol.for_predict(about, tables), scratch / "whole")
        labels.select(pl.col("id").alias(about["tables"][question["entity"]]["key"]), "cutoff").write_parquet(targets)
        flags = [*protocol.schema_flags(about), *protocol.question_flags(question), "--metric", question["metric"]]
        began = time.monotonic()
        summary, cpu = setwise("fit", early, *flags, *fit_flags, "-o", model)
        seconds = time.monotonic() - began
        setwise("predict", model, whole, "--targets", targets, "--cutoff", "cutoff", "--force", "-o", output)
        predicted = pl.read_parquet(output)
    column = predicted.columns[-1] if question["metric"] == "auc" else "prediction"
    error = float(protocol.error(question["metric"], labels["target"].to_numpy(), predicted[column].to_numpy()))
    result = {"error": error, "ratio": None if inner else protocol.ratio(question, error)}
    return result | {"seconds": seconds, "cpu_seconds": cpu, "left_out": sorted(summary.get("left_out", ()))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", nargs="+")
    parser.add_argument("--inner", action="store_true")
    parser.add_argument("--rival", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("databases.jsonl"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, fit_flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    protocol = load_protocol(arguments.folder)
    lines = arguments.results.read_text().splitlines() if arguments.results.exists() else []
    kept = [json.loads(line) for line in lines]
    ratios = []
    print(f"{'question':18}{'error':>9}{'ratio':>8}{'seconds':>9}{'CPU':>7}{'rival':>7}")
    for description in sorted(arguments.folder.glob("*/database.json")):
        for name in json.loads(description.read_text())["questions"]:
            if arguments.questions and name not in arguments.questions:
                continue
            case = {"database": description.parent.name, "question": name, "inner": arguments.inner, "flags": fit_flags}
            result = next((each for each in kept if case.items() <= each.items()), None)
            if result is None:
                result = case | run(protocol, description.parent, name, arguments.inner, fit_flags)
                if arguments.rival:
                    result["rival_cpu_seconds"] = rival_seconds(description.parent, name)
                with arguments.results.open("a") as file:
                    print(json.dumps(result), file=file)
            ratio = "" if arguments.inner else f"{result['ratio']:.3f}"
            times = f"{result['seconds']:9.0f}{result['cpu_seconds']:7.0f}{result.get('rival_cpu_seconds', ''):>7}"
            print(f"{name:18}{result['error']:9.4f}{ratio:>8}{times}", flush=True)
            ratios.append(result["ratio"])
    if ratios and not arguments.inner:
        print(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main()
