"""The families of networks behind the lower bounds, as codes.

Each has ``size`` members, one for each of its ``choices()``. ``encode(choice)`` returns a network on the grid, and
``decode(function)`` recovers the choice from the function alone, which shows that the members' functions all differ.
"""

from setwise.quantized.families._depth import ConstantFamily, DepthFamily
from setwise.quantized.families._depth4 import Depth4Family
from setwise.quantized.families._sigmoid import SigmoidFamily, no_clone_violation, sigmoid_enclosure
from setwise.quantized.families._sparse import SparseFamily
from setwise.quantized.families._width import BreakpointFamily, SlopeFamily, TentFamily

__all__ = [
    "BreakpointFamily",
    "ConstantFamily",
    "Depth4Family",
    "DepthFamily",
    "SigmoidFamily",
    "SlopeFamily",
    "SparseFamily",
    "TentFamily",
    "no_clone_violation",
    "sigmoid_enclosure",
]
