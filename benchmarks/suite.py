"""Default fits on a folder of tasks, beside their best rivals: `python benchmarks/suite.py FOLDER [--budget SECONDS]`.

Each task is a folder with a task.json, which names its data, folds, flags and metric, and holds the rivals' errors.
Below 500 sets each of five folds is tested in turn; otherwise one fit on folds 2 to 4 is tested on folds 0 and 1. A
ratio is our error over the best rival's, within 0.5 and 2, after a point has been added to rates. Every fit is a whole
`setwise fit` process. Survival and crystal tasks have geometric means of their own. Results are kept as they come, so
a stopped run goes on where it was.

With --export, each model is also exported, and its graph is compared with it on the test sets.

With --inner, the test folds are left out altogether: folds 2 and 3 train, and fold 4 scores. Develop defaults that way.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import setwise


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


def ratio(task, got):
    calm = 0.01 if task["metric"] in ("auc", "accuracy", "concordance") else 0
    return float(np.clip((got + calm) / (min(task["rivals"].values()) + calm), 0.5, 2))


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


def run(folder, task, train, test, flags, export):
    """Fit on some folds, and score the model on others."""
    folds, data = read(folder / task.get("folds", "folds.csv")), read(folder / task.get("data", "data.parquet"))
    tables = {name: read(folder / f"{name}.parquet") for name in task.get("extra_tables", ())}
    targets = [name for name in data.columns if name.startswith("target")]

    def within(frame, chosen):
        return frame.join(folds.filter(pl.col("fold").is_in(chosen)), on="set_id", how="semi", maintain_order="left")

    with tempfile.TemporaryDirectory() as scratch:
        for name, frame in {"data": data, **tables}.items():
            within(frame, train).write_parquet(f"{scratch}/{name}.parquet")
        command = [sys.executable, "-m", "setwise", "fit", "data.parquet", "--target", ",".join(targets), "-o", "model"]
        command += [*shlex.split(task["flags"]), *(f"--table={name}.parquet" for name in tables), *flags, "--json"]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode:
            raise RuntimeError(done.stderr)
        model, size = setwise.load(f"{scratch}/model"), Path(scratch, "model").stat().st_size
        rows = within(data, test)
        further = {"tables": {name: within(frame, test) for name, frame in tables.items()}} if tables else {}
        gap = export_gap(model, Path(scratch, "model.onnx"), rows.drop(targets), further) if export else None
    truth = (rows if model.roles.per_element else rows.unique("set_id", maintain_order=True)).select(targets)
    summary = json.loads(done.stdout)
    return {
        "error": float(error(task["metric"], truth, model.predict_table(rows.drop(targets), **further))),
        "seconds": seconds,
        "bytes": size,
        "export": gap,
        "blend": summary["blend"],
        "printed": {name: scores[task["metric"]] for name, scores in summary["scores"].items()},
        "warnings": summary["warnings"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", help="names with commas between them; by default all")
    parser.add_argument("--inner", action="store_true")
    parser.add_argument("--export", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("build/suite.jsonl"))
    arguments, flags = parser.parse_known_args()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    kept = {tuple(each["key"]): each for each in map(json.loads, arguments.results.read_text().splitlines())}
    names = (
        arguments.tasks.split(",") if arguments.tasks else [p.parent.name for p in arguments.folder.glob("*/task.json")]
    )
    warnings.simplefilter("ignore", setwise.errors.SetwiseWarning)
    print(
        "| Task | Sets | Best rival | setwise | Ratio | Slowest fit, s | Largest share |\n|---|--:|--:|--:|--:|--:|---|"
    )
    ratios, leads, exports = {}, {}, {}
    for name in names if arguments.tasks else sorted(names):
        task, results = json.loads((arguments.folder / name / "task.json").read_text()), []
        for train, test in splits(task, arguments.inner):
            if (key := (name, str(test), str(train), " ".join(flags))) not in kept:
                export = arguments.export and not results
                kept[key] = {"key": key} | run(arguments.folder / name, task, train, test, flags, export)
                with arguments.results.open("a") as file:
                    print(json.dumps(kept[key]), file=file)
            results.append(kept[key])
        got, shares = np.mean([each["error"] for each in results]), {}
        for learner, share in (pair for each in results for pair in each["blend"].items()):
            shares[learner] = shares.get(learner, 0) + share / len(results)
        ratios.setdefault(family(task), []).append(ratio(task, got))
        for learner, share in shares.items():
            leads[learner] = leads.get(learner, 0) + (share >= 0.2)
        exports |= {name: results[0]["export"]} if results[0]["export"] else {}
        best, slowest, rival = (
            max(shares, key=shares.get),
            max(each["seconds"] for each in results),
            min(task["rivals"].values()),
        )
        cells = f"{task['n_sets']:,} | {rival:.3g} | {got:.3g} | {ratio(task, got):.2f} | {slowest:.0f}"
        print(f"| `{name}` | {cells} | {best} {shares[best]:.0%} |", flush=True)
    print()
    for kind, each in sorted(ratios.items()):
        print(f"Geometric mean ratio over {len(each)} {kind} tasks: {np.exp(np.log(each).mean()):.3f}")
    # A learner that only one task needs would not have been kept, had that task been left out.
    print("Tasks on which each learner has a fifth of the blend:", dict(sorted(leads.items())))
    for name, (precision, most, worst) in exports.items():
        verdict = "met" if most <= 1e-3 and worst <= 1e-2 else "MISSED"
        print(f"{name}, ONNX in {precision} precision: 95% within {most:.1g}, all within {worst:.1g}; {verdict}")


if __name__ == "__main__":
    main()
