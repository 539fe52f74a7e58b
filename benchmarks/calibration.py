"""Whether the score that a default fit prints is the score that fresh sets give.

python benchmarks/calibration.py calibration.jsonl              # 48 tables; a stopped run goes on from that file
python benchmarks/calibration.py calibration.jsonl --tables 96

Tables take turns at being noise or signal, classes or numbers, with or without three copies of each set, and with or
without groups whose sets look alike and share a target. Fresh sets come from new groups.

With --logs, the tables are dated logs of purchases, whose target is the number in the next 60 days or whether there is
none. They take turns at having weekly cutoffs, whose windows overlap; a table of snapshots; rates that drift; and
--horizon. Fresh sets are those of the next period, for the same customers and for many more of their kind.
"""

import argparse
import datetime
import json
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binom

from setwise import SetClassifier, SetRegressor
from setwise.errors import SetwiseWarning

SETS, FRESH_SETS, COPIES, GROUP_SIZE = 240, 4000, 3, 4
TRAITS = ("signal", "copies", "groups", "classes")
LOG_TRAITS = ("classes", "overlap", "snapshots", "drift", "horizon")
CUSTOMERS, HORIZON, LAST_CUTOFF = 300, 60, 480
# The chance that a normal estimate lies within two of its standard errors of the truth.
NOMINAL = 0.9545


def draw(random, n_sets, signal, groups, classes):
    """The target follows the mean of ``a`` and the greatest ``b``, if there is signal. ``c`` gives a group away."""
    group = np.arange(n_sets) // (GROUP_SIZE if groups else 1)
    owner = np.repeat(np.arange(n_sets), random.integers(3, 10, n_sets))
    a, b, c = random.normal(size=(3, len(owner)))
    c = 0.05 * c + random.normal(size=n_sets)[group][owner]
    starts = np.searchsorted(owner, np.arange(n_sets))
    truth = 2 * np.bincount(owner, a) / np.bincount(owner) + np.maximum.reduceat(b, starts) - 1.2
    y = signal * truth + random.normal(size=n_sets)[group]
    target = (y > 0).astype(int) if classes else y
    return pl.DataFrame({"set_id": owner, "site": group[owner], "a": a, "b": b, "c": c, "target": target[owner]})


def fit_table(random, options, signal, copies, groups, classes):
    """Return the fitted estimator, and its evaluation on fresh sets."""
    table, fresh = (draw(random, n_sets, signal, groups, classes) for n_sets in (SETS, FRESH_SETS))
    if copies:  # A copy gets a new id and a new group, so that only its rows tell.
        table = pl.concat(table.with_columns(pl.col("set_id", "site") + k * SETS) for k in range(COPIES))
        table = table.sample(fraction=1, shuffle=True, seed=options["random_state"])
    options = options | {"group" if groups else "ignore": "site"}
    fitted = (SetClassifier if classes else SetRegressor)(set="set_id", **options).fit(table)
    return fitted, fitted.model_.evaluate(fresh)


def fit_log(random, options, classes, overlap, snapshots, drift, horizon):
    """The same for a log. Under drift each customer's rate wanders, and all rates rise by a tenth a year."""
    n_months = (LAST_CUTOFF + 2 * HORIZON) // 30
    wander = random.normal(0, 0.15, (FRESH_SETS, n_months))
    for month in range(1, n_months):
        wander[:, month] += 0.9 * wander[:, month - 1]
    change = wander - wander.var(0) / 2 + np.arange(n_months) / 120
    rates = random.gamma(3, 0.2, (FRESH_SETS, 1)) * np.exp(drift * change)
    who, month = np.divmod(np.repeat(np.arange(rates.size), random.poisson(rates).ravel()), n_months)
    days = 30 * (month + random.random(len(who)))
    start = datetime.datetime(2022, 1, 1)
    moments = np.datetime64(start, "ms") + (days * 86_400_000).astype("timedelta64[ms]")
    log = pl.DataFrame({"who": who, "when": moments, "paid": random.gamma(2, 10, len(who))})

    def asked(cutoffs, n_customers):
        parts = []
        for cutoff in cutoffs:
            count = np.bincount(who[(days >= cutoff) & (days < cutoff + HORIZON)], minlength=FRESH_SETS)
            level = np.log(rates[:, cutoff // 30 - 1]) + random.normal(0, 0.5, FRESH_SETS)
            part = pl.DataFrame({"who": range(FRESH_SETS), "level": level, "target": count == 0 if classes else count})
            parts.append(part.head(n_customers).with_columns(cutoff=start + datetime.timedelta(cutoff)))
        both = pl.concat(parts)
        tables = {"tables": {"status": both.drop("target")}} if snapshots else {}
        return tables | {"targets": both.drop("level"), "cutoff": "cutoff"}

    cutoffs = range(LAST_CUTOFF, 290, -7 if overlap else -HORIZON)
    options = options | asked(cutoffs, CUSTOMERS) | {"horizon": f"{HORIZON} days" if horizon else None}
    known = log.filter((who < CUSTOMERS) & (days < LAST_CUTOFF + HORIZON))
    fitted = (SetClassifier if classes else SetRegressor)(set="who", time="when", **options).fit(known)
    return fitted, fitted.model_.evaluate(log, **asked([LAST_CUTOFF + HORIZON], FRESH_SETS))


def run(seed, setting):
    warnings.simplefilter("ignore", SetwiseWarning)
    traits = {name: bool(seed >> bit & 1) for bit, name in enumerate(LOG_TRAITS if setting["logs"] else TRAITS)}
    options = {"model": setting["model"], "budget": setting["budget"], "random_state": seed}
    options |= {"threads": 1, "verbose": False}
    began = time.perf_counter()
    fitted, evaluation = (fit_log if setting["logs"] else fit_table)(np.random.default_rng(seed), options, **traits)
    summary = fitted.summary_
    printed, later = (each.scores["model"][summary.metric] for each in (summary, evaluation))
    return setting | {
        "traits": [name for name in traits if traits[name]],
        "seed": seed,
        "metric": summary.metric,
        "printed": printed.value,
        "error": printed.standard_error,
        "fresh": later.value,
        # In standard errors, and positive where the printed score is the better one.
        "optimism": (printed.value - later.value) / printed.standard_error * (1 if traits["classes"] else -1),
        "wins": summary.verdict.startswith("The model wins"),
        "seconds": time.perf_counter() - began,
    }


def line(result):
    traits = ", ".join(result["traits"]) or "plain"
    scores = "{metric} {printed:.3f} ± {error:.3f}, fresh {fresh:.3f} [{seconds:.0f} s]".format(**result)
    return f"  {result['seed']:2} {traits}: {scores}" + "; wins" * result["wins"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="one line of JSON for each finished table")
    parser.add_argument("--tables", type=int, default=48)
    parser.add_argument("--first", type=int, default=0, help="the first table's seed")
    parser.add_argument("--budget", type=float, default=6, help="as for fit")
    parser.add_argument("--model", default="auto", help="as for fit")
    parser.add_argument("--logs", action="store_true", help="dated logs in place of plain tables")
    parser.add_argument("--jobs", type=int, default=2, help="one-thread fits at once")
    arguments = parser.parse_args()
    seeds, path = range(arguments.first, arguments.first + arguments.tables), arguments.results
    stored = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    setting = {name: getattr(arguments, name) for name in ("budget", "model", "logs")}
    done = {each["seed"]: each for each in stored if each["seed"] in seeds and setting.items() <= each.items()}
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool, path.open("a") as file:
        for future in as_completed([pool.submit(run, seed, setting) for seed in seeds if seed not in done]):
            result = future.result()
            done[result["seed"]] = result
            print(json.dumps(result), file=file, flush=True)
            print(line(result), flush=True)
    results = list(done.values())
    for name in LOG_TRAITS if arguments.logs else TRAITS:
        if optimism := [each["optimism"] for each in results if name in each["traits"]]:
            print(f"Mean optimism with {name}: {np.mean(optimism):+.2f} standard errors, on {len(optimism)} tables")
    # Honest error bars cover at least this many tables in nineteen runs of twenty.
    within, least = sum(abs(each["optimism"]) <= 2 for each in results), int(binom.ppf(0.05, len(results), NOMINAL))
    print(
        f"Within two standard errors: {within} of {len(results)}; target {least}",
        "met" if within >= least else "MISSED",
    )
    for name, classes in (("classes", True), ("numbers", False)):
        hits = [abs(each["optimism"]) <= 2 for each in results if ("classes" in each["traits"]) == classes]
        print(f"  of {name}: {sum(hits)} of {len(hits)}; target nine in ten")
    if arguments.logs:
        return
    wins = [each["wins"] for each in results if "signal" not in each["traits"]]
    print(f"Wins on noise: {sum(wins)} of {len(wins)}; target at most 1", "met" if sum(wins) <= 1 else "MISSED")


if __name__ == "__main__":
    main()
