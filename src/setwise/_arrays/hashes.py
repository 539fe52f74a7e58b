"""Scrambled 64-bit integers, as hashes of rows and as random numbers that depend on nothing but a counter."""

import numpy as np


def mixed(bits: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers."""
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
