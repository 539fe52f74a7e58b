"""The results of both papers, recomputed through the public packages.

Each file without a leading underscore holds one result, as an `Experiment` named ``EXPERIMENT``.
"""

from setwise._experiments._run import NAMES, Reproduction, reproduce

__all__ = ["NAMES", "Reproduction", "reproduce"]
