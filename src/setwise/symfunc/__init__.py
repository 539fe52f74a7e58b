"""Symmetric functions: partitions, power sums, Schur polynomials, exact inner products and samplers.

A batch of sets of scalars has shape ``(..., elements)``; a batch of sets of vectors, ``(..., elements, dim)``.
Section numbers refer to Zweig's thesis on symmetric networks.
"""

from ._determinants import log_pfaffian, pfaffian, schur, vandermonde
from ._inner import character, inner_product
from ._partitions import conjugate, count_partitions, doubly_even_partitions, is_doubly_even, partitions
from ._polynomial import Polynomial
from ._power_sums import multi_indices, multi_power_sums, power_sums
from ._sampling import sample_a, sample_a_power_sums, sample_v, sample_v_power_sums

__all__ = [
    "Polynomial",
    "character",
    "conjugate",
    "count_partitions",
    "doubly_even_partitions",
    "inner_product",
    "is_doubly_even",
    "log_pfaffian",
    "multi_indices",
    "multi_power_sums",
    "partitions",
    "pfaffian",
    "power_sums",
    "sample_a",
    "sample_a_power_sums",
    "sample_v",
    "sample_v_power_sums",
    "schur",
    "vandermonde",
]
