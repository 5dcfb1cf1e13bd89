"""A linear regression of independent rows in place of any family, for chains with quick steps."""

from collections.abc import Callable
from typing import NamedTuple

from bmsbridge.arrays import Flags, Floats
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.gaussian.problem import Problem

# Some leading models, and their log weights under the prior in hand.
type Leaders = Callable[[], tuple[ModelFits, Floats]]


class StandIn(NamedTuple):
    problem: Problem
    units: Floats | None = None  # turn its coefficients into the family's, unless it is the family
    truly: Callable[[Flags], ModelFits] | None = None  # what a rough one is to be tuned to
