"""CIF and POSCAR files, folders of structure files, and ASE's ``Atoms``. Each becomes a frame of extended XYZ."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from setwise._sources.formats.folder import bare_name
from setwise._sources.formats.xyz import OCCUPANCY, Frame, frames_of, table_of
from setwise._sources.spelling.text import read_text
from setwise._sources.table import Reading, Table, library_errors, quoted
from setwise.errors import InputError, MissingExtraError

_FORMATS = {"cif": "cif", "vasp": "poscar", "poscar": "poscar", "xyz": "xyz", "extxyz": "xyz"}
_VASP_NAME = re.compile(r"(?:POSCAR|CONTCAR)(?:[._-](.+))?")
_OWN_ARRAYS = ("numbers", "positions", "spacegroup_kinds")


def format_of(file: Path) -> str | None:
    """Return ``cif``, ``poscar`` or ``xyz`` for a file that is named as such."""
    name = file.name.removesuffix(".gz")
    return _FORMATS.get(Path(name).suffix[1:].lower()) or ("poscar" if _VASP_NAME.fullmatch(name) else None)


def structure_files(folder: Path) -> list[Path]:
    visible = (file for file in folder.rglob("*") if not file.name.startswith("."))
    return sorted(file for file in visible if format_of(file) and file.is_file())


def is_atoms(given: Any) -> bool:
    """Return whether this is ASE's ``Atoms``, or a list of them."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    return any(kind.__module__ == "ase.atoms" for kind in type(first).__mro__)


def open_atoms(given: Any, reading: Reading) -> Table:
    structures = given if isinstance(given, list | tuple) else [given]
    if not all(map(is_atoms, structures)):
        raise InputError("The list holds ASE Atoms and other things. Give Atoms alone.")
    frames = [_frame(atoms, f"structure {number}") for number, atoms in enumerate(structures, 1)]
    return table_of(frames, "The list of Atoms", reading)


def open_structures(files: Sequence[Path], source: str, reading: Reading, kind: str | None = None) -> Table:
    """A structure is named as its file is. If a file holds several, their numbers are added."""
    frames: list[Frame] = []
    owners: dict[str, Path] = {}
    column = reading.expected[0] if len(reading.expected) == 1 else "set_id"
    for file in files:
        name, own = _name(file), list(_frames(file, kind or format_of(file), reading))
        if name in owners:
            raise InputError(
                f"{quoted(owners[name])} and {quoted(file)} would both be the set '{name}'. Move one away."
            )
        owners[name] = file
        for number, frame in enumerate(own, 1):
            label = name if len(own) == 1 else f"{name}_{number}"
            frames.append(replace(frame, comment={column: label} | frame.comment, place=quoted(file)))
    return table_of(frames, source, reading, ids=column)


def _name(file: Path) -> str:
    """VASP's files have fixed names, and are told apart by what follows those, or else by their folders."""
    name = file.name.removesuffix(".gz")
    if (vasp := _VASP_NAME.fullmatch(name)) and not (vasp[1] and Path(name).suffix[1:].lower() in _FORMATS):
        return vasp[1] or file.absolute().parent.name
    return bare_name(file)


def _frames(file: Path, kind: str | None, reading: Reading) -> Iterator[Frame]:
    text = read_text(file, quoted(file), reading).decode()
    if kind == "xyz":
        yield from frames_of(text, quoted(file), reading)
        return
    if not find_spec("ase"):
        raise MissingExtraError("Reading CIF and POSCAR files", "crystals")
    import ase.io

    with library_errors(quoted(file), str(kind).upper()), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about tags and settings that ASE has dealt with.
        structures = ase.io.read(io.StringIO(text), ":", "cif" if kind == "cif" else "vasp")
    if not structures:
        raise InputError(f"{quoted(file)} holds no structure. Check it, or move it away.")
    yield from (_frame(atoms, quoted(file)) for atoms in structures)


def _frame(atoms: Any, place: str) -> Frame:
    results = getattr(atoms.calc, "results", {})
    single = {key: value for key, value in (atoms.info | results).items() if np.isscalar(value)}
    comment = {key: str(value) for key, value in single.items()}
    if atoms.pbc.any():
        comment["Lattice"] = " ".join(map(str, (atoms.cell.array * atoms.pbc[:, None]).ravel()))
    columns = {"element": "S", "x": "R", "y": "R", "z": "R"}
    arrays = [atoms.positions]
    for name, array in atoms.arrays.items():
        if name not in _OWN_ARRAYS and array.ndim == 1 and array.dtype.kind in "iuf":
            columns[name] = "R"
            arrays.append(array[:, None])
    rows = []
    for site, numbers in zip(_sites(atoms), np.hstack(arrays).tolist(), strict=True):
        rows += [[symbol, *map(str, numbers), str(share)] for symbol, share in site.items()]
    if all(float(row[-1]) == 1 for row in rows):
        return Frame(place, comment, columns, [row[:-1] for row in rows])
    return Frame(place, comment, columns | {OCCUPANCY: "R"}, rows)


def _sites(atoms: Any) -> list[dict[str, float]]:
    """Return the elements on each site, with their occupancies."""
    shared = atoms.info.get("occupancy")
    if isinstance(shared, dict) and "spacegroup_kinds" in atoms.arrays:
        return [shared[str(kind)] for kind in atoms.arrays["spacegroup_kinds"]]
    return [{symbol: 1.0} for symbol in atoms.get_chemical_symbols()]
