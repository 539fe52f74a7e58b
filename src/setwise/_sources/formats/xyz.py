"""Multi-frame XYZ and extended XYZ: each frame is a set of atoms, and its comment line describes the whole set."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from setwise._schema.quoting import listed, shown
from setwise._sets import Roles
from setwise._sources.formats.nested import nested_table
from setwise._sources.limits import check_columns, check_unpacked
from setwise._sources.spelling.numbers import looks_numeric
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_PAIR = re.compile(
    rf"""(?<![^\s,;])(?:{_QUOTED}|([^\s=,;"']++))\s*+=\s*+"""
    rf"""(?:{_QUOTED}|'([^']*+)'|\{{([^{{}}]*+)\}}|(\[(?:[^][]++|\[[^][]*+\])*+\](?![^\s,;]))|(\S*+))"""
)
_PROPERTIES = re.compile(r"[^:]+:[SRIL]:[0-9]{1,5}(?::[^:]+:[SRIL]:[0-9]{1,5})*", re.IGNORECASE)
_COUNT = re.compile(r"\s*+[0-9]{1,12}\s*+")
_REAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:(?:[eEdD]|\*\^)[+-]?[0-9]+)?"
_ATOM = re.compile(rf"\s*+(?:[A-Za-z]\w*+|[0-9]++)(?:\s++{_REAL}){{3}}(?:\s.*+)?")
_RESULTS = re.compile("force|energ|stress|virial|grad", re.IGNORECASE)
_PLAIN = ("element", "x", "y", "z")
_CELL = tuple(f"cell_{index}" for index in range(9))
OCCUPANCY = "occupancy"
_LOGICAL = {"T": "1", "F": "0"}
# The comment line of a QM9 file, after its tag "gdb".
_QM9 = ("index", "A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "U0", "U", "H", "G", "Cv")


@dataclass(frozen=True)
class Frame:
    """``columns`` maps each per-atom column's name to its type letter, which is empty where none is declared."""

    place: str
    comment: dict[str, str]
    columns: dict[str, str]
    atoms: list[list[str]]


def open_xyz(data: bytes, source: str, reading: Reading) -> Table:
    return table_of(list(frames_of(data.decode(), source, reading)), source, reading)


def table_of(frames: list[Frame], source: str, reading: Reading, ids: str = "set_id") -> Table:
    """The key ``ids`` names the sets. Without it, a ``name`` or an ``id`` does, if no two frames share one."""
    kinds = {name: kind for frame in frames for name, kind in frame.columns.items()}
    if not kinds:
        raise InputError(f"{source} holds no atoms. Check that it is the right file.")
    sizes = np.array([len(frame.atoms) for frame in frames])
    check_unpacked(16 * len(kinds) * int(sizes.sum()), source)
    cells: dict[str, list[str | None]] = {name: [] for name in kinds}
    for frame in frames:
        given = dict(zip(frame.columns, zip(*frame.atoms, strict=True), strict=True))
        for name, column in cells.items():
            column += given.get(name) or [None] * len(frame.atoms)
    if OCCUPANCY in cells:
        cells[OCCUPANCY] = [cell or "1" for cell in cells[OCCUPANCY]]
    if absent := [name for name, column in cells.items() if None in column]:
        reading.findings.add("frames_lack_columns", source, names=absent)
    per_frame = _per_frame(frames, set(kinds), source, ids)
    by_key = {column.name.lower(): column for column in per_frame}
    names = [by_key[key] for key in (ids.lower(), "name", "id") if key in by_key]
    names = [each for each in names if each.drop_nulls().n_unique() == len(each) or each.name.lower() == ids.lower()]
    target = [by_key[key].name for key in ("target", "energy", "label", "comment") if key in by_key]
    target = [name for name in target if name != "comment" or all(looks_numeric(c or "") for c in by_key[name])]
    lattices = np.array([_lattice(frame, source) for frame in frames])
    cell = _CELL if lattices.any() else ()
    per_frame = [column for column in per_frame if column.name not in cell]
    per_frame += [pl.Series(name, numbers) for name, numbers in zip(cell, lattices.T, strict=False)]
    results = tuple(name for name, kind in kinds.items() if _RESULTS.search(name) or not kind)
    elements = cells.get("element", [])
    # What the element alone decides, as it does an ionisation energy, was looked up and not calculated.
    results = tuple(
        name
        for name in results
        if len(set(zip(elements, cells[name], strict=False))) != len(set(elements)) or len(set(elements)) < 2
    )
    return nested_table(
        per_frame,
        [_series(name, kinds[name], column) for name, column in cells.items()],
        sizes,
        source,
        place=lambda row: frames[row].place,
        defaults=Roles(
            tuple(column.name for column in names[:1]),
            tuple(target[:1]),
            OCCUPANCY if OCCUPANCY in cells else None,
            positions=_PLAIN[1:],
            cell=cell,
        ),
        categorical=tuple(name for name, kind in kinds.items() if kind == "S"),
        optional=tuple(column.name for column in per_frame),
        suspects=dict.fromkeys(results, "result_of_calculation"),
    )


def frames_of(text: str, source: str, reading: Reading) -> Iterator[Frame]:
    lines, numbers = text.split("\n"), itertools.count(1)
    at, last = 0, None
    while at < len(lines):
        if not _COUNT.fullmatch(lines[at]):
            # QM9 has frequencies, SMILES and InChI below the atoms.
            expected = last is not None and last.comment.get("comment", "").startswith("gdb")
            if lines[at].strip() and (last is None or _ATOM.fullmatch(lines[at])):
                raise InputError(
                    f"{source}, line {at + 1}: expected a frame's number of atoms, got {shown(lines[at].strip())}. "
                    "Check the count of the frame before it."
                )
            if lines[at].strip():
                reading.findings.add("lines_below_atoms" if expected else "lines_between_frames", source)
            at += 1
            continue
        count = int(lines[at])
        if (end := at + 2 + count) > len(lines):
            raise InputError(
                f"{source}, line {at + 1}: the file ends before this frame's {count} atoms. Check that it is whole."
            )
        comment, rows = _comment(lines[at + 1]), [line.split() for line in lines[at + 2 : end]]
        properties = comment.pop("Properties", None)
        columns = _columns(properties, len(rows[0]), f"{source}, line {at + 2}") if rows else {}
        for index, row in enumerate(rows):
            if len(row) != len(columns):
                raise InputError(
                    f"{source}, line {at + 3 + index}: expected an atom with {len(columns)} values, got "
                    f"{shown(' '.join(row))}. Check this line, and the frame's count on line {at + 1}."
                )
        yield (last := Frame(f"frame {next(numbers)} (from line {at + 1})", comment, columns, rows))
        at = end


def _per_frame(frames: list[Frame], taken: set[str], source: str, ids: str) -> list[pl.Series]:
    """A column for each key of the comment lines, or one for each number of a key that holds an array."""
    keys = list(dict.fromkeys(key for frame in frames for key in frame.comment))
    check_columns(len(keys), source)
    check_unpacked(16 * len(keys) * len(frames), source)
    columns = []
    for key in keys:
        name = f"frame_{key}" if key in taken else key
        column = pl.Series(name, [frame.comment.get(key) for frame in frames], dtype=pl.String)
        items = column.str.extract_all(r"[^\s,\[\]]+")
        widths = items.list.len().drop_nulls().unique()
        numeric = items.list.eval(pl.element().str.contains(f"^{_REAL}$")).list.all().all()
        plain = key.lower() in (ids.lower(), "set_id", "name", "id", "lattice")
        if plain or not numeric or len(widths) != 1 or not widths[0] or (widths[0] > 1 and key == "comment"):
            columns.append(column)
        elif widths[0] == 1:
            columns.append(_series(name, "R", items.list.first().to_list()))
        elif column.str.contains(r"[\s\[]").all():  # 1,5 is one number.
            check_columns(widths[0], source)
            columns += [_series(f"{name}_{i}", "R", items.list.get(i).to_list()) for i in range(widths[0])]
        else:
            columns.append(column)
    return columns


def _lattice(frame: Frame, source: str) -> np.ndarray:
    """Return the nine numbers of the cell, with zeros for each direction that does not repeat."""
    pairs = {key.lower(): value for key, value in frame.comment.items()}
    repeats = [word[0] in "Tt1" for word in re.findall(r"\w+", pairs.get("pbc", "T T T"))]
    if "lattice" not in pairs or not any(repeats):
        return np.zeros(9)
    numbers = [float(re.sub(r"[dD]|\*\^", "e", word)) for word in re.findall(_REAL, pairs["lattice"])]
    if len(numbers) != 9 or len(repeats) not in (1, 3):
        raise InputError(f"{source}, {frame.place}: Lattice needs nine numbers, and pbc three flags. Correct them.")
    return (np.reshape(numbers, (3, 3)) * np.array(repeats)[:, None]).ravel()


def _series(name: str, kind: str, cells: list[str | None]) -> pl.Series:
    series = pl.Series(name, cells, dtype=pl.String)
    if kind == "L":
        return series.replace(_LOGICAL)
    if kind in ("R", ""):  # Exponents as Fortran and Mathematica write them; QM9 has the second.
        return series.str.replace(r"([0-9.])(?:[dD]|\*\^)([+-]?[0-9])", "${1}e${2}")
    return series


def _comment(line: str) -> dict[str, str]:
    """The line's ``key=value`` pairs, or the whole line as ``comment``."""
    pairs = {}
    for match in _PAIR.finditer(line):
        key = match[2] or match[1]
        pairs["Properties" if key.lower() == "properties" else key] = match[match.lastindex or 0].rstrip(",;")
    if pairs or not line.strip():
        return pairs
    tag, *numbers = line.split()
    return {"comment": line.strip()} | (dict(zip(_QM9, numbers, strict=False)) if tag == "gdb" else {})


def _columns(properties: str | None, width: int, place: str) -> dict[str, str]:
    if properties is None:
        check_columns(width, place)
        return dict(zip(_PLAIN, "SRRR", strict=True)) | {f"column_{index}": "" for index in range(5, width + 1)}
    if not _PROPERTIES.fullmatch(properties):
        raise InputError(f"{place}: expected Properties=species:S:1:pos:R:3 or the like, got {shown(properties)}.")
    parts = properties.split(":")
    check_columns(sum(map(int, parts[2::3])), place)
    columns = []
    for name, kind, count in zip(parts[::3], parts[1::3], map(int, parts[2::3]), strict=True):
        if name.lower() in ("pos", "positions") and count == 3:
            names = list(_PLAIN[1:])
        elif count == 1:
            names = ["element" if name.lower() == "species" else name]
        else:
            names = [f"{name}_{index}" for index in range(count)]
        columns += [(name, kind.upper()) for name in names]
    if twice := [name for name, count in Counter(name for name, _ in columns).items() if count > 1]:
        raise InputError(f"{place}: Properties names {listed(twice)} twice. Rename one.")
    return dict(columns)
