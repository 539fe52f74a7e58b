"""Torch modules on ragged batches of sets.

Networks map a `SetBatch` to one row a set. Layers map a `SetBatch` to another, so they stack in `torch.nn.Sequential`.
"""

from setwise._pooling.relu import pair_relu_sum
from setwise.nn._attention import SelfAttention
from setwise.nn._batch import SetBatch
from setwise.nn._deepsets import DeepSets
from setwise.nn._distance import DistanceLayer
from setwise.nn._janossy import JanossyPooling
from setwise.nn._measure import MeasureNetwork
from setwise.nn._mlp import MLP
from setwise.nn._pair_layer import PairLayer
from setwise.nn._pairwise import PairwiseNetwork
from setwise.nn._pool import Pool

__all__ = [
    "MLP",
    "DeepSets",
    "DistanceLayer",
    "JanossyPooling",
    "MeasureNetwork",
    "PairLayer",
    "PairwiseNetwork",
    "Pool",
    "SelfAttention",
    "SetBatch",
    "pair_relu_sum",
]
