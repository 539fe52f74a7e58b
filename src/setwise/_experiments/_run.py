"""Running experiments, keeping each as it finishes, and writing the folder of results."""

import warnings
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import setwise
from setwise._experiments._experiment import Experiment, Tables
from setwise._experiments._report import Outcome, write_files, write_page
from setwise._files import PathLike, check_output, load_archive, save_archive
from setwise._render.terminal import progress_bar
from setwise.errors import FormatError, InputError, OutputError, SetwiseWarning

NAMES = (
    *("theorem-2.4", "proposition-3.1", "theorem-3.2", "theorem-3.6", "figure-3.1"),
    *("theorem-4.6", "theorem-4.8", "theorem-5.2", "theorem-5.2-repaired", "figure-6.1", "theorem-6.7", "theorem-6.8"),
    *("equal-networks", "theorem-1", "theorem-2", "theorem-3", "appendix-d"),
    *("recovery-law", "repulsive-inputs", "approximation"),
)
_KIND, _FORMAT_VERSION = "reproduced result", 1


@dataclass(frozen=True)
class Reproduction:
    """The results of one run, and where their page is."""

    page: Path
    quick: bool
    seed: int
    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "page": str(self.page),
            "quick": self.quick,
            "seed": self.seed,
            "results": [
                {"name": one.name, "title": one.experiment.title, "passed": one.passed, "kept": one.kept}
                for one in self.outcomes
            ],
            "checks": [{"result": one.name} | asdict(check) for one in self.outcomes for check in one.checks],
        }


def find_experiment(name: str) -> Experiment:
    """Import one experiment. Only those that train a network load torch."""
    return import_module(f"{__package__}.{name.replace('-', '_').replace('.', '_')}").EXPERIMENT


def reproduce(
    name: str, folder: PathLike, *, quick: bool = False, seed: int = 0, verbose: bool = False
) -> Reproduction:
    """Recompute the result ``name``, or ``"all"``, into ``folder``. Measurements already kept there are reused."""
    if name != "all" and name not in NAMES:
        raise InputError(f"There is no result named {name!r:.60}. Choose 'all' or one of: {', '.join(NAMES)}.")
    names, root = NAMES if name == "all" else (name,), Path(folder)
    page = root / ("index.html" if name == "all" else f"{name}.html")
    for one in names:
        _make_folder(root / one)
        check_output(_kept_path(root / one, quick, seed, 1))
    check_output(page)
    outcomes = []
    with progress_bar("Reproducing", enabled=verbose) as update:
        for index, one in enumerate(names):
            update(index / len(names), one)
            outcomes.append(_run_one(one, root / one, quick, seed))
        write_page(page, outcomes, quick=quick, seed=seed)
        update(1.0)
    return Reproduction(page, quick, seed, tuple(outcomes))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder '{folder}': {error.strerror}. Choose another folder.") from error


def _kept_path(folder: Path, quick: bool, seed: int, revision: int) -> Path:
    """A revised experiment gets a file of its own, and leaves earlier measurements as they are."""
    suffix = f"-revision-{revision}" * (revision > 1)
    return folder / f"{'quick' if quick else 'full'}-seed-{seed}{suffix}.result"


def _run_one(name: str, folder: Path, quick: bool, seed: int) -> Outcome:
    experiment = find_experiment(name)
    path = _kept_path(folder, quick, seed, experiment.revision)
    settings = {"name": name, "quick": quick, "seed": seed, "setwise": setwise.__version__}
    tables = _kept_tables(path, settings)
    kept = tables is not None
    if tables is None:
        save_tables(path, settings, experiment.measure(quick, seed))
        tables = load_tables(path)[1]  # So that a resumed run sees the very same values.
    outcome = Outcome(name, experiment, tables, tuple(experiment.check(tables)), experiment.draw(tables), kept)
    write_files(folder, outcome)
    return outcome


def _kept_tables(path: Path, settings: dict[str, Any]) -> Tables | None:
    if not path.exists():
        return None
    try:
        found, tables = load_tables(path)
    except FormatError:
        warnings.warn(f"'{path}' is damaged or from a newer release, so it is measured again.", SetwiseWarning, 2)
        return None
    return tables if found == settings else None


def save_tables(path: PathLike, settings: dict[str, Any], tables: Tables) -> None:
    """Keep measurements. Columns are stored as a list, since the archive sorts the keys of a mapping."""
    stored = [
        {"name": name, "columns": list(rows[0]), "rows": [[_plain(row[key]) for key in rows[0]] for row in rows]}
        for name, rows in tables.items()
    ]
    save_archive(path, _KIND, _FORMAT_VERSION, {"settings": settings, "tables": stored}, {})


def load_tables(path: PathLike) -> tuple[dict[str, Any], Tables]:
    """Return the settings and tables that `save_tables` kept."""
    header = load_archive(path, _KIND, _FORMAT_VERSION)[1]
    return header["settings"], {
        table["name"]: [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
        for table in header["tables"]
    }


def _plain(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.generic | np.ndarray) else cell
