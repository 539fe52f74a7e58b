"""Atoms and molecules with fixed nuclei, from a string or an XYZ file. Energies are in hartree, positions in bohr."""

import itertools
import math
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from setwise._files import PathLike
from setwise.errors import InputError, LimitError, SetwiseWarning
from setwise.fermions._atomic import nuclear_squares
from setwise.fermions._checks import whole
from setwise.fermions._system import Space, System, pairs_of, split_spins

_ELEMENTS = """H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y
Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg
Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"""
_SYMBOLS = _ELEMENTS.split()
_HEAVIEST = 18
_BOHR = {"angstrom": 0.529177210903, "bohr": 1.0}  # One bohr in each unit.

Atom = tuple[int, tuple[float, ...]]


def molecule(atoms: PathLike, *, units: str = "angstrom", charge: int = 0, spin: int | None = None) -> System:
    """Electrons about fixed nuclei, without relativity. Elements run from H to Ar.

    Args:
        atoms: Text such as ``"Li 0 0 0; H 0 0 1.595"`` or ``"He"``, or an XYZ file: a path, or text ending in ``.xyz``.
        units: ``"angstrom"`` or ``"bohr"``, for the positions given.
        spin: Up minus down. The default follows Hund's rule for one atom, and is otherwise 0 or 1.

    Examples:
        >>> space = molecule("H 0 0 0; H 0 0 0.74").space
        >>> space.n_particles, space.dim
        (2, 3)
    """
    if units not in _BOHR:
        raise InputError(f"units must be 'angstrom' or 'bohr', got {units!r}.")
    if isinstance(atoms, os.PathLike) or (isinstance(atoms, str) and atoms.lower().endswith(".xyz")):
        given = _read_xyz(Path(atoms))
    elif isinstance(atoms, str):
        entries = [entry for entry in re.split("[;\n]", atoms) if entry.strip()]
        lone = len(entries) == 1 and len(entries[0].split()) == 1
        given = [_atom(entry + " 0 0 0" * lone, f"Atom {k}") for k, entry in enumerate(entries, 1)]
    else:
        raise InputError(f"atoms must be text or the path of an XYZ file, got {type(atoms).__name__}.")
    if not given:
        raise InputError('There are no atoms. Give some, as in "Li 0 0 0; H 0 0 1.595".')
    charges = tuple(z for z, _ in given)
    if (electrons := sum(charges) - whole("charge", charge)) < 1:
        raise InputError(f"Charge {charge} leaves no electron. Give a charge below {sum(charges)}.")
    if spin is None:
        spin = _hund(electrons) if len(given) == 1 else electrons % 2
    n_up, n_down = split_spins(electrons, spin)
    if charge < -len(given):
        warnings.warn(f"With charge {charge}, these atoms probably have no bound state.", SetwiseWarning, stacklevel=2)
    nuclei = tuple(tuple(value / _BOHR[units] for value in position) for _, position in given)
    repulsion = _repulsion(charges, nuclei)
    centres, attraction = (torch.tensor(values, dtype=torch.float64) for values in (nuclei, charges))
    first, second = pairs_of(electrons)

    def potential(x: Tensor) -> Tensor:
        between = (x[:, first] - x[:, second]).norm(dim=-1).reciprocal().sum(-1)
        return between - (nuclear_squares(x, centres).rsqrt() @ attraction).sum(-1) + repulsion

    text = f"{_listed(given)} ({units})"
    if units != "bohr" and any(map(any, nuclei)):
        text += f" = {_listed(zip(charges, nuclei, strict=True))} (bohr)"
    text += f"; charge {charge}, {n_up} up and {n_down} down electrons; energies in hartree"
    return System(Space("atoms", n_up, n_down, 3, coulomb=1.0, charges=charges, nuclei=nuclei), potential, text)


def _listed(atoms: Iterable[Atom]) -> str:
    return "; ".join(" ".join([_SYMBOLS[z - 1], *(f"{value:.7g}" for value in position)]) for z, position in atoms)


def _hund(electrons: int) -> int:
    for room in (2, 2, 6, 2, 6):
        if electrons <= room:
            return min(electrons, room - electrons)
        electrons -= room
    return electrons % 2


def _repulsion(charges: tuple[int, ...], nuclei: tuple[tuple[float, ...], ...]) -> float:
    energy = 0.0
    for a, b in itertools.combinations(range(len(charges)), 2):
        if (distance := math.dist(nuclei[a], nuclei[b])) < 0.01:
            raise InputError(
                f"Atoms {a + 1} and {b + 1} coincide: they are {distance:.2g} bohr apart. Move one of them."
            )
        energy += charges[a] * charges[b] / distance
    return energy


def _atom(entry: str, place: str, *, extra_columns: bool = False) -> Atom:
    symbol, *words = entry.replace(",", " ").split() or [""]
    try:
        position = tuple(map(float, words[:3] if extra_columns else words))
    except ValueError:
        position = ()
    if len(position) != 3 or not all(abs(value) < 1e6 for value in position):
        raise InputError(
            f"{place}: expected an element and three coordinates below a million, as in 'H 0 0 0.74', "
            f"got {entry.strip()[:60]!r}. Put one atom on a line, or ';' between atoms."
        )
    numbered = {str(z): name for z, name in enumerate(_SYMBOLS, 1)}
    if (name := numbered.get(symbol, symbol.capitalize())) not in _SYMBOLS:
        raise InputError(
            f"{place}: {symbol[:60]!r} is not an element. Give each atom's symbol and position, "
            'as in "H 0 0 0; H 0 0 0.74".'
        )
    if _SYMBOLS.index(name) >= _HEAVIEST:
        raise LimitError(f"{place}: {name} needs orbitals that are not built in. Use elements from H to Ar.")
    return _SYMBOLS.index(name) + 1, position


def _read_xyz(path: Path) -> list[Atom]:
    from setwise._sources.spelling.text import decode

    try:
        lines = re.split("\r\n?|\n", decode(path.read_bytes(), f"'{path}'").rstrip())
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from error
    if not re.fullmatch("[0-9]{1,9}", lines[0].strip()):
        raise InputError(f"'{path}', line 1: expected the number of atoms, got {lines[0][:60]!r}. Give an XYZ file.")
    if len(lines) != int(lines[0]) + 2:
        raise InputError(
            f"'{path}' promises {int(lines[0])} atoms, and has {max(len(lines) - 2, 0)} lines after its comment line. "
            "Give a file with one whole geometry."
        )
    return [_atom(line, f"'{path}', line {k}", extra_columns=True) for k, line in enumerate(lines[2:], 3)]
