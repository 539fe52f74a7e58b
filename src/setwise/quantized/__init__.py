"""Quantized ReLU networks, exactly: their functions, how many there are, and the families behind the bounds.

Depth counts affine maps, and "equal" means equal in exact arithmetic on the whole line. Nothing here imports torch.
The source is Milanta's paper on degeneration in quantized ReLU networks.
"""

from setwise.quantized import families
from setwise.quantized._census.bounds import Bounds, sumset_bound
from setwise.quantized._census.count import Census, census
from setwise.quantized._census.smallest import smallest_network
from setwise.quantized._census.table import CensusTable, census_table
from setwise.quantized._grid import Grid
from setwise.quantized._network import Network, example_networks
from setwise.quantized._piecewise import PiecewiseLinear

__all__ = [
    "Bounds",
    "Census",
    "CensusTable",
    "Grid",
    "Network",
    "PiecewiseLinear",
    "census",
    "census_table",
    "example_networks",
    "families",
    "smallest_network",
    "sumset_bound",
]
