"""Which head fits a target: heads are fitted side by side, scored, and explained."""

from lossfit.comparison.result import Comparison
from lossfit.comparison.run import compare

__all__ = ["Comparison", "compare"]
