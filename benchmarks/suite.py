"""Default fits on a folder of tasks, beside their best rivals: `python benchmarks/suite.py FOLDER [--budget SECONDS]`.

Each task is a folder with a task.json, which names its data, folds, flags and metric, and holds the rivals' errors.
Below 500 sets each of five folds is tested in turn; otherwise one fit on folds 2 to 4 is tested on folds 0 and 1. A
ratio is our error over the best rival's, within 0.5 and 2, after a point has been added to rates. Every fit is a whole
`setwise fit` process. Survival and crystal tasks have geometric means of their own. Results are kept as they come, so
a stopped run goes on where it was. Beside them lies what portfolio.py needs to blend each fit's candidates again.

The manual's nineteen tasks are `--family general --skip omniglot_alphabet`. Other flags go to `setwise fit`.

With --export, each model is also exported, and its graph is compared with it on the test sets.

With --inner, the test folds are left out altogether: folds 2 and 3 train, and fold 4 scores. Develop defaults that way.
"""

import argparse
import hashlib
import json
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import setwise

# A fit has kept to its budget if it took at most this many times as long.
OVERRUN = 1.3


def read(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path).cast({"set_id": pl.String})
    return pl.read_csv(path, schema_overrides={"set_id": pl.String}, infer_schema_length=None)


def splits(task, inner):
    if inner:
        return [([2, 3], [4])]
    return [([k for k in range(5) if k != f], [f]) for f in range(5)] if task["n_sets"] < 500 else [([2, 3, 4], [0, 1])]


def discordance(durations, events, risks):
    """Return 1 - Harrell's concordance, pair by pair, so that it does not rest on setwise's own."""
    wrong = pairs = 0
    for duration, risk in zip(durations[events == 1], risks[events == 1], strict=True):
        outlived_by = risks[np.where(events == 1, durations > duration, durations >= duration)]
        wrong += (outlived_by > risk).sum() + (outlived_by == risk).sum() / 2
        pairs += len(outlived_by)
    return wrong / pairs


def family(task):
    """Return the kind of tasks among which a task's ratio is averaged."""
    flags = shlex.split(task["flags"])
    return "survival" if "--event" in flags else "crystal" if "--cell" in flags else "general"


def error(metric, truth, table):
    """Return 1 - AUC, 1 - accuracy, 1 - concordance, MAE or RMSE, from the columns that `setwise predict` writes."""
    if metric == "concordance":
        return discordance(*truth.to_numpy().T, table["risk"])
    if truth.width > 1:
        labels = [name for name in truth.columns if truth[name].n_unique() > 1]
        return 1 - np.mean([roc_auc_score(truth[name], table[f"probability_{name}"]) for name in labels])
    y = truth.to_series().to_numpy()
    if metric == "auc":
        return 1 - roc_auc_score(y == y.max(), table[f"probability_{y.max()}"])
    if metric == "accuracy":
        return np.mean(y.astype(str) != table["prediction"].astype(str))
    return (
        np.abs(y - table["prediction"]).mean() if metric == "mae" else np.sqrt(((y - table["prediction"]) ** 2).mean())
    )


def calm(task):
    """Return what is added to both errors of a ratio, so that rates near zero do not swing it."""
    return 0.01 if task["metric"] in ("auc", "accuracy", "concordance") else 0


def ratio(task, got):
    return float(np.clip((got + calm(task)) / (min(task["rivals"].values()) + calm(task)), 0.5, 2))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def export_gap(model, path, rows, further):
    """Return the precision that export accepts, and the 95th percentile and the maximum of the relative gaps."""
    try:
        model.export(path, precision=(precision := "single"))
    except setwise.errors.InputError:
        model.export(path, precision=(precision := "double"))
    method = "predict_proba" if len(model.classes_) else "predict"
    expected, got = (getattr(each, method)(rows, **further) for each in (model, setwise.load(path)))
    gaps = np.abs(got - expected).reshape(len(got), -1).max(1) / (1 if len(model.classes_) else np.ptp(expected))
    return [precision, *np.quantile(gaps, [0.95, 1]).tolist()]


def timed_fit(arguments, scratch):
    """Run `setwise fit` in a folder. Return the process, and its wall and CPU seconds less those of the keeping."""
    command = [sys.executable, Path(__file__).resolve().with_name("keeping_fit.py"), "kept", "fit", *arguments]
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    wall, after = time.perf_counter() - began, os.times()
    if done.returncode:
        raise RuntimeError(done.stderr)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    keeping_wall, keeping_cpu = json.loads(Path(scratch, "kept.seconds").read_text())
    return done, wall - keeping_wall, cpu - keeping_cpu


def with_predictions(kept, model, rows, further):
    """Return what a fit kept, with each candidate's predictions for the test sets in place of its members."""
    sets = setwise.read_sets(rows, like=model, **further)
    predicted = {name: replace(model, _parts=parts)._ordered(sets, "cpu") for name, parts in kept.pop("parts").items()}
    return kept | {"predicted": predicted}


def run(folder, task, train, test, flags, export, keep_in):
    """Fit on some folds, and score the model on others."""
    folds, data = read(folder / task.get("folds", "folds.csv")), read(folder / task.get("data", "data.parquet"))
    tables = {name: read(folder / f"{name}.parquet") for name in task.get("extra_tables", ())}
    targets = [name for name in data.columns if name.startswith("target")]

    def within(frame, chosen):
        return frame.join(folds.filter(pl.col("fold").is_in(chosen)), on="set_id", how="semi", maintain_order="left")

    with tempfile.TemporaryDirectory() as scratch:
        for name, frame in {"data": data, **tables}.items():
            within(frame, train).write_parquet(f"{scratch}/{name}.parquet")
        arguments = ["data.parquet", "--target", ",".join(targets), "-o", "model", *shlex.split(task["flags"])]
        arguments += [*(f"--table={name}.parquet" for name in tables), *flags, "--json"]
        done, seconds, cpu_seconds = timed_fit(arguments, scratch)
        model, size = setwise.load(f"{scratch}/model"), Path(scratch, "model").stat().st_size
        rows = within(data, test)
        further = {"tables": {name: within(frame, test) for name, frame in tables.items()}} if tables else {}
        gap = export_gap(model, Path(scratch, "model.onnx"), rows.drop(targets), further) if export else None
        truth = (rows if model.roles.per_element else rows.unique("set_id", maintain_order=True)).select(targets)
        try:
            kept = with_predictions(
                pickle.loads(Path(scratch, "kept").read_bytes()), model, rows.drop(targets), further
            )
            keep_in.write_bytes(pickle.dumps(kept | {"task": task, "truth": truth}))
        except Exception:  # A long run should not end for this.
            print(f"{folder.name} kept nothing:\n{done.stderr}{traceback.format_exc()}", file=sys.stderr)
    summary = json.loads(done.stdout)
    return {
        "error": float(error(task["metric"], truth, model.predict_table(rows.drop(targets), **further))),
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "kept": keep_in.name if keep_in.exists() else None,
        "bytes": size,
        "export": gap,
        "blend": summary["blend"],
        "printed": {name: scores[task["metric"]] for name, scores in summary["scores"].items()},
        "warnings": summary["warnings"],
    }


def parse_arguments():
    """Return this script's arguments, and the flags for `setwise fit`."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", help="names with commas between them; by default all")
    parser.add_argument("--skip", default="", help="names to leave out")
    parser.add_argument("--family", choices=["general", "survival", "crystal"])
    parser.add_argument("--one-split", action="store_true", help="fit small tasks once, and not five times")
    parser.add_argument("--budget", type=float)
    parser.add_argument("--inner", action="store_true")
    parser.add_argument("--export", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("build/suite.jsonl"))
    arguments, flags = parser.parse_known_args()
    if arguments.budget:
        flags += ["--budget", f"{arguments.budget:g}"]
    return arguments, flags


def chosen_tasks(arguments):
    every = sorted(path.parent.name for path in arguments.folder.glob("*/task.json"))
    for name in arguments.tasks.split(",") if arguments.tasks else every:
        task = json.loads((arguments.folder / name / "task.json").read_text())
        if name not in arguments.skip.split(",") and arguments.family in (None, family(task)):
            yield name, task


def results_of(name, task, arguments, flags):
    """Return the result of each of a task's fits, running those that the results file lacks."""
    stored = {tuple(each["key"]): each for each in map(json.loads, arguments.results.read_text().splitlines())}
    results = []
    for train, test in splits(task, arguments.inner)[: 1 if arguments.one_split else None]:
        key = name, str(test), str(train), " ".join(flags)
        if key not in stored:
            digest = hashlib.sha256(repr(key).encode()).hexdigest()[:8]
            keep_in = arguments.results.with_suffix(f".{name}.{digest}.pickle")
            export = arguments.export and not results
            stored[key] = {"key": key} | run(arguments.folder / name, task, train, test, flags, export, keep_in)
            with arguments.results.open("a") as file:
                print(json.dumps(stored[key]), file=file)
        results.append(stored[key])
    return results


def main():
    arguments, flags = parse_arguments()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    warnings.simplefilter("ignore", setwise.errors.SetwiseWarning)
    print("| Task | Sets | Best rival | setwise | Ratio | Slowest fit, s | Its CPU, s | Largest share |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    ratios, exports, fits = {}, {}, []
    for name, task in chosen_tasks(arguments):
        results = results_of(name, task, arguments, flags)
        fits += results
        got, shares = np.mean([each["error"] for each in results]), {}
        for learner, share in (pair for each in results for pair in each["blend"].items()):
            shares[learner] = shares.get(learner, 0) + share / len(results)
        ratios.setdefault(family(task), []).append(ratio(task, got))
        exports |= {name: results[0]["export"]} if results[0]["export"] else {}
        best, slowest = max(shares, key=shares.get), max(results, key=lambda each: each["seconds"])
        errors = f"{min(task['rivals'].values()):.3g} | {got:.3g} | {ratio(task, got):.2f}"
        times = f"{slowest['seconds']:.0f} | {slowest['cpu_seconds']:.0f}"
        print(f"| `{name}` | {task['n_sets']:,} | {errors} | {times} | {best} {shares[best]:.0%} |", flush=True)
    print()
    for kind, each in sorted(ratios.items()):
        print(f"Geometric mean ratio over {len(each)} {kind} tasks: {geometric_mean(each):.3f}")
    wall, cpu = (sum(each[clock] for each in fits) for clock in ("seconds", "cpu_seconds"))
    print(f"The {len(fits)} fits took {wall:.0f} s, and {cpu:.0f} CPU seconds.")
    if arguments.budget:
        in_time = sum(each["seconds"] <= OVERRUN * arguments.budget for each in fits)
        print(f"Within {OVERRUN} times the budget: {in_time} of {len(fits)} fits.")
    for name, (precision, most, worst) in exports.items():
        verdict = "met" if most <= 1e-3 and worst <= 1e-2 else "MISSED"
        print(f"{name}, ONNX in {precision} precision: 95% within {most:.1g}, all within {worst:.1g}; {verdict}")


if __name__ == "__main__":
    main()
