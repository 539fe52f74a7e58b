"""Every learner, by the name that ``--model`` takes."""

from setwise._learners.extra_trees import ForestLearner
from setwise._learners.integer.learner import IntegerLearner
from setwise._learners.kernel import KernelLearner, NearestLearner
from setwise._learners.learner import Learner
from setwise._learners.linear import ConstantLearner, LinearLearner
from setwise._learners.matern.learner import LaplaceLearner, MaternLearner, SpectrumLearner
from setwise._learners.networks.recipes import Attention, DeepSets, Distances, Measure, Pairwise, Peaks, Shallow
from setwise._learners.periodic import PeriodicLearner
from setwise._learners.random_cuts import RandomCutsLearner
from setwise._learners.repeat import RepeatLearner
from setwise._learners.tokens import TokensLearner
from setwise._learners.trees import TreesLearner

LEARNERS: dict[str, Learner] = {
    "constant": ConstantLearner(),
    "repeat": RepeatLearner(),
    "linear": LinearLearner(),
    "trees": TreesLearner(),
    "cuts": RandomCutsLearner(),
    "periodic": PeriodicLearner(),
    "forest": ForestLearner(),
    "kernel": KernelLearner(),
    "nearest": NearestLearner(),
    "matern": MaternLearner(),
    "spectrum": SpectrumLearner(),
    "laplace": LaplaceLearner(),
    "tokens": TokensLearner(),
    "deepsets": DeepSets(),
    "shallow": Shallow(),
    "pairwise": Pairwise(),
    "distances": Distances(),
    "peaks": Peaks(),
    "attention": Attention(),
    "measure": Measure(),
    "integer": IntegerLearner(),
}
