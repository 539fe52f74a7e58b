"""Functions that separate one kind of network on sets from another, with the errors that they force.

Chapter, theorem and equation numbers refer to Zweig's *Theory of Symmetric Neural Networks*. Errors are squared
norms, except in chapter 3, where they are sup norms.
"""

from ._certificate import WidthCertificate, width_certificate
from ._constructions import JastrowConstruction, MonomialNetwork, PairwiseConstruction
from ._extension import ExtensionCheck, extends_to_measures, soft_max
from ._hard import HardFunction, WidthError, flat_hard_function, pairwise_hard_function, scalar_hard_function
from ._harmonics import (
    KernelEstimate,
    harmonic_coefficient,
    harmonic_dimension,
    kernel_norm,
    path_norm,
    relu_kernel,
    s3_kernel,
)
from ._neurons import Neuron, planted_neuron, smooth_neuron
from ._slater import DeterminantsNeeded, SlaterError, determinants_needed, slater_error
from ._squaring import SquaringJastrow
from ._tensor import slater_bounds
from ._universal import PowerSumNetwork, universal_width
from ._wavefunction import HardWavefunction, flatten
from ._witnesses import F1Bound, ZonalMeasure, f1, f1_bound, f1_witnesses, f2, f2_bound, f2_witness

__all__ = [
    "DeterminantsNeeded",
    "ExtensionCheck",
    "F1Bound",
    "HardFunction",
    "HardWavefunction",
    "JastrowConstruction",
    "KernelEstimate",
    "MonomialNetwork",
    "Neuron",
    "PairwiseConstruction",
    "PowerSumNetwork",
    "SlaterError",
    "SquaringJastrow",
    "WidthCertificate",
    "WidthError",
    "ZonalMeasure",
    "determinants_needed",
    "extends_to_measures",
    "f1",
    "f1_bound",
    "f1_witnesses",
    "f2",
    "f2_bound",
    "f2_witness",
    "flat_hard_function",
    "flatten",
    "harmonic_coefficient",
    "harmonic_dimension",
    "kernel_norm",
    "pairwise_hard_function",
    "path_norm",
    "planted_neuron",
    "relu_kernel",
    "s3_kernel",
    "scalar_hard_function",
    "slater_bounds",
    "slater_error",
    "smooth_neuron",
    "soft_max",
    "universal_width",
    "width_certificate",
]
