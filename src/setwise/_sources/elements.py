"""The chemical elements and their tabulated properties, from the database of the package ``mendeleev``."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from importlib.metadata import distribution

import numpy as np

# By its name in explanations, each property as an expression on a row of the table of elements. Radii are in ångströms.
_TABULATED = {
    "covalent radius": "covalent_radius_pyykko / 100",
    "log of atomic mass": "ln(atomic_weight)",
    "electronegativity": "coalesce(en_pauling, en_allen / 6)",
    "group": "coalesce(group_id, 3)",
    "Pettifor number": "pettifor_number",
    "period": "period",
    "Mendeleev number": "mendeleev_number",
    "van der Waals radius": "vdw_radius / 100",
    "electron affinity": "max(coalesce(electron_affinity, 0), 0)",
    "ionisation energy": "(SELECT ionization_energy FROM ionizationenergies WHERE {own} AND ion_charge = 0)",
    "log of polarisability": "ln(dipole_polarizability)",
    "melting point": "(SELECT max(melting_point) FROM phasetransitions WHERE {own})",
    "heat of atomisation": "heat_of_formation",
    "lowest oxidation state": "(SELECT min(oxidation_state) FROM oxidationstates WHERE {own} AND category = 'main')",
    "highest oxidation state": "(SELECT max(oxidation_state) FROM oxidationstates WHERE {own} AND category = 'main')",
}
_CAPACITIES = {"s": 2, "p": 6, "d": 10, "f": 14}

PROPERTIES = (*_TABULATED, *(f"{shell} electrons" for shell in _CAPACITIES), "valence electrons", "unfilled orbitals")
RADIUS, LOG_MASS, ELECTRONEGATIVITY = range(3)


@cache
def symbols() -> tuple[str, ...]:
    """Return the symbols in the order of atomic number."""
    return tuple(symbol for (symbol,) in _select("symbol"))


@cache
def properties() -> np.ndarray:
    """Return `PROPERTIES` with a row for each of `symbols`. One that is not tabulated is the median of the others."""
    expressions = ", ".join(_TABULATED.values()).format(own="atomic_number = elements.atomic_number")
    tabulated = np.array(_select(expressions), np.float64)
    tabulated = np.where(np.isnan(tabulated), np.nanmedian(tabulated, axis=0), tabulated)
    electrons = [_electrons(configuration) for (configuration,) in _select("electronic_configuration")]
    return np.hstack([tabulated, electrons])


def _electrons(configuration: str) -> list[int]:
    """Count those beyond the noble gas in, say, ``[Ar] 3d6 4s2``: by subshell, in all, and the places left empty."""
    counts = dict.fromkeys(_CAPACITIES, 0)
    for shell, count in re.findall("[0-9]([spdf])([0-9]*)", configuration):
        counts[shell] += int(count or 1)
    unfilled = sum(-count % _CAPACITIES[shell] for shell, count in counts.items())
    return [*counts.values(), sum(counts.values()), unfilled]


def _select(expressions: str) -> list[tuple]:
    """Importing the package takes seconds, so its database is opened directly."""
    path = distribution("mendeleev").locate_file("mendeleev/elements.db")
    with closing(sqlite3.connect(str(path))) as connection:
        connection.create_function("ln", 1, lambda value: value and np.log(value))
        return connection.execute(f"SELECT {expressions} FROM elements ORDER BY atomic_number").fetchall()
