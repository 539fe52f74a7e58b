"""Default fits on real tables, scored on their given folds by scikit-learn's metrics.

    python benchmarks/accuracy.py FOLDER            # five folds of every table
    python benchmarks/accuracy.py FOLDER --quick    # for daily use: one split inside the first fold's training sets
    python benchmarks/accuracy.py FOLDER --inner    # five such splits, for developing defaults

FOLDER holds NAME.csv.gz or NAME.parquet, and NAME.folds.csv, for the names in tables.py.
"""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.metrics import accuracy_score, mean_absolute_error, roc_auc_score
from tables import SMALL, TABLES, load_table

from setwise import SetClassifier, SetRegressor
from setwise.errors import SetwiseWarning


def run(job):
    arguments, name, fold = job
    warnings.simplefilter("ignore", SetwiseWarning)
    sets, folds = load_table(arguments.folder, name)
    if arguments.quick or arguments.inner:
        sets = sets[folds != 0]
        folds = np.random.default_rng(arguments.seed).permutation(len(sets)) % 5
    train, test, metric = sets[folds != fold], sets[folds == fold], TABLES[name].metric
    kind = SetRegressor if metric == "mae" else SetClassifier
    began = time.perf_counter()
    model = kind(threads=arguments.threads, device=arguments.device, random_state=arguments.seed, verbose=False)
    model.fit(train, train.target)
    seconds = time.perf_counter() - began
    if metric == "auc":
        score = roc_auc_score(test.target, model.predict_proba(test)[:, 1])
    else:
        score = (mean_absolute_error if metric == "mae" else accuracy_score)(test.target, model.predict(test))
    print(f"  {name} fold {fold}: {score:.4f} in {seconds:.0f} s. {model.summary_.choice}", flush=True)
    return name, score, seconds


def line(name, scores, metric, baseline, target, rest=""):
    mean = np.mean(scores)
    met = (
        ""
        if target is None
        else f"{target:<7g}{'met' if (mean <= target) == (metric == 'mae') or mean == target else 'MISSED'}"
    )
    print(f"{name:20}{metric:10}{mean:<9.4f}{np.std(scores):<9.4f}{baseline:<10g}{met:15}{rest}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--inner", action="store_true")
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    parser.add_argument("--folds", nargs="+", type=int, default=range(5))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="fits at once; each needs --threads cores of its own")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    jobs = [
        (arguments, name, fold)
        for name in arguments.tables[::-1]
        for fold in ([0] if arguments.quick else arguments.folds)
    ]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(run, jobs))
    print(f"\n{'table':20}{'metric':10}{'mean':9}{'spread':9}{'baseline':10}{'target':15}slowest fit")
    scores = {name: [score for table, score, _ in results if table == name] for name in arguments.tables}
    for name, table in ((name, TABLES[name]) for name in arguments.tables):
        slowest = max(seconds for other, _, seconds in results if other == name)
        line(name, scores[name], table.metric, table.baseline, table.target, f"{slowest:.0f} s of {table.seconds}")
    if set(SMALL) <= set(scores):
        line("mean of the small", np.mean([scores[name] for name in SMALL], 0), "accuracy", 0.758, 0.78)


if __name__ == "__main__":
    main()
