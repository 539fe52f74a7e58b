"""Antisymmetric networks, and the ground states of fermions by variational Monte Carlo."""

from setwise.fermions._ansatz import Backflow, Jastrow, Pfaffian, Slater
from setwise.fermions._derivatives import local_energy
from setwise.fermions._estimate import Estimate, estimate_energy
from setwise.fermions._fit import FunctionFit, fit_function
from setwise.fermions._models import calogero_sutherland, custom, quantum_dot, ring, trap
from setwise.fermions._molecule import molecule
from setwise.fermions._result import GroundState
from setwise.fermions._solve import ground_state
from setwise.fermions._storage import load_wavefunction, save_wavefunction
from setwise.fermions._system import System

__all__ = [
    "Backflow",
    "Estimate",
    "FunctionFit",
    "GroundState",
    "Jastrow",
    "Pfaffian",
    "Slater",
    "System",
    "calogero_sutherland",
    "custom",
    "estimate_energy",
    "fit_function",
    "ground_state",
    "load_wavefunction",
    "local_energy",
    "molecule",
    "quantum_dot",
    "ring",
    "save_wavefunction",
    "trap",
]
