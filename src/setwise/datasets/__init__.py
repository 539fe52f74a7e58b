"""Sets to try things on: handwritten digits, and planted problems with known answers."""

from setwise.datasets._digits import digits
from setwise.datasets._planted import PROBLEMS, planted

__all__ = ["PROBLEMS", "digits", "planted"]
