"""Random graphs for the rules' property test. Each function draws one and returns its outputs."""

from rule_cases import arrays, elementwise, integers, layers, loops, signals
from rule_cases.drawing import CASES

__all__ = ["CASES", "arrays", "elementwise", "integers", "layers", "loops", "signals"]
