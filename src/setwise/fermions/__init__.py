"""Antisymmetric networks, and the ground states of fermions by variational Monte Carlo."""

from setwise.fermions._ansatz import Backflow, Jastrow, Pfaffian, Slater
from setwise.fermions._fit import fit_function
from setwise.fermions._models import calogero_sutherland, custom, quantum_dot, ring, trap

__all__ = [
    "Backflow",
    "Jastrow",
    "Pfaffian",
    "Slater",
    "calogero_sutherland",
    "custom",
    "fit_function",
    "quantum_dot",
    "ring",
    "trap",
]
