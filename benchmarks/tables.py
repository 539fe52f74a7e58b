"""The benchmark tables: their flags, their folds, and the scores to reach."""

import csv
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from setwise import read_sets


@dataclass(frozen=True)
class Table:
    metric: str
    baseline: float
    target: float | None = None
    flags: dict = field(default_factory=dict)
    seconds: int = 150


TABLES = {
    "musk1": Table("accuracy", 0.870, seconds=30),
    "fox": Table("accuracy", 0.685, seconds=30),
    "tiger": Table("accuracy", 0.820, seconds=30),
    "mutagenesis_atoms": Table("accuracy", 0.776, seconds=30),
    "dales_lidar": Table("accuracy", 0.944, 0.96),
    "jets_top_pythia": Table("auc", 0.942, 0.975, {"categorical": "pdg_id"}),
    "qm7": Table("mae", 16.0, 1.4, {"positions": "x,y,z"}),
}
SMALL = [name for name, table in TABLES.items() if table.target is None]


def path_of(folder, name):
    return next(path for path in sorted(Path(folder).glob(f"{name}.*")) if ".folds." not in path.name)


def load_table(folder, name):
    """Return the sets and each one's fold."""
    sets = read_sets(path_of(folder, name), set="set_id", target="target", **TABLES[name].flags)
    with Path(folder, f"{name}.folds.csv").open() as file:
        fold = {row["set_id"]: int(row["fold"]) for row in csv.DictReader(file)}
    return sets, np.array([fold[set_id] for set_id in sets.ids])
