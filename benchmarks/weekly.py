"""`monitor` and intervals on later periods of real databases.

    python benchmarks/weekly.py FOLDER MODELS [--questions NAME ...] [--only monitor|intervals] [-- FLAGS OF FIT]

FOLDER is as for databases.py. Each question is fitted on the rows before its first test cutoff, and the model is kept
in the folder MODELS. `monitor` then sees the database as it stood at ten later moments, and at the fifth also with each
of five faults. The coverage of 90% intervals is counted on the test sets, in each tenth of the predictions.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from databases import load_protocol, setwise, write_folder

from setwise import load
from setwise._reports.monitoring import monitor


def fitted(protocol, about, tables, question, path, flags):
    if not path.exists():
        with tempfile.TemporaryDirectory() as scratch:
            early = write_folder(protocol.for_fit(about, tables, question), Path(scratch, "early"))
            asked = [*protocol.schema_flags(about), *protocol.question_flags(question), "--metric", question["metric"]]
            setwise("fit", early, *asked, *flags, "-o", path)
    return load(path)


def faults(model, about, tables, start):
    """Yield the database with each fault, in the first table of the model that can have it."""
    profiles = model.schema.profiles
    name = next(name for name in model.schema.nesting.live if about["tables"][name]["time"] and profiles[name].unlinked)
    rows, time, key = tables[name], about["tables"][name]["time"], about["tables"][name]["key"]
    is_new, link = pl.col(time) >= start, next(iter(profiles[name].unlinked))
    yield f"{name} stopped", {name: rows.filter(~is_new)}
    yield f"{name} doubled", {name: pl.concat([rows, rows.filter(is_new).with_columns(pl.col(key) + 10**8)])}
    yield f"{name}.{link} broken", {name: rows.with_columns(pl.col(link) + 10**8 * is_new)}
    columns = [(table, *each) for table, profile in profiles.items() for each in profile.columns.items()]
    for table, column, _ in [each for each in columns if each[2].magnitudes][:1]:
        yield f"{table}.{column} in cents", {table: tables[table].with_columns(pl.col(column) * 100)}
    for table, column, _ in [each for each in columns if max(each[2].categories.values(), default=0) > 0.05][:1]:
        cells = tables[table][column].cast(pl.String)
        renamed = cells.replace(cells.drop_nulls().mode().min(), "renamed")
        yield f"{table}.{column} renamed", {table: tables[table].with_columns(renamed)}


def check_monitor(protocol, model, about, tables, question):
    cutoffs = pl.Series(question["test_cutoffs"]).str.to_datetime()
    span = cutoffs.max() - cutoffs.min() + pl.select(pl.duration(days=int(question["horizon"].split()[0]))).item()
    for step in range(1, 11):
        moment = cutoffs.min() + span * step / 10
        then = protocol.for_fit(about, tables, {"test_cutoffs": [f"{moment:%Y-%m-%d}"]})
        cases = [(f"{moment:%Y-%m-%d}", {}), *(faults(model, about, then, cutoffs.min()) if step == 5 else ())]
        for name, changed in cases:
            found = monitor(model, then | changed, {})
            codes = [f"{each.finding.code} {each.finding.place}".strip() + "!" * each.matters for each in found.changes]
            print(f"  {name}: exit {int(found.matters)}", *codes[:6], sep="; ", flush=True)


def check_intervals(model, about, tables, question, labels):
    key = about["tables"][question["entity"]]["key"]
    targets = labels.select(pl.col("id").alias(key), "cutoff")
    found = model.predict_table(tables, targets=targets, interval=0.9, force=True)
    truth = labels["target"].to_numpy()
    covered = (found["lower"] <= truth) & (truth <= found["upper"])
    tenths = np.array_split(np.argsort(found["prediction"], kind="stable"), 10)
    print("  covered:", *(f"{covered[each].mean():.0%}" for each in tenths), f"of {len(tenths[0]):,} sets each")
    print("  width:", *(f"{np.median((found['upper'] - found['lower'])[each]):.3g}" for each in tenths), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--questions", nargs="+")
    parser.add_argument("--only", choices=["monitor", "intervals"])
    given = parser.parse_intermixed_args()
    protocol = load_protocol(given.folder)
    given.models.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for database in sorted(path.parent for path in given.folder.glob("*/database.json")):
        about, tables = protocol.load(database)
        for name, question in about["questions"].items():
            if given.questions and name not in given.questions:
                continue
            print(name, flush=True)
            model = fitted(protocol, about, tables, question, given.models / f"{name}.setwise", given.flags)
            if given.only != "intervals":
                check_monitor(protocol, model, about, tables, question)
            if given.only != "monitor" and question["metric"] != "auc":
                labels = pl.read_parquet(database / "labels" / f"{name}.parquet").filter(part="test")
                check_intervals(model, about, protocol.for_predict(about, tables), question, labels)


if __name__ == "__main__":
    main()
