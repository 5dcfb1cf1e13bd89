"""Which engines serve each family."""

from typing import Any, Protocol

from bmsbridge.arrays import Flags
from bmsbridge.engines import independent
from bmsbridge.engines.options import Request, RunOptions
from bmsbridge.engines.stand_in import Leaders, StandIn
from bmsbridge.evidence.record import Evidence, ModelSample
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.family import Family
from bmsbridge.families.gaussian.family import Gaussian
lazy from bmsbridge.engines import dependent, glm
lazy from bmsbridge.families.gaussian.dependent.family import Dependent
lazy from bmsbridge.families.glm.family import Glm


class Engines[F](Protocol):
    """A module that searches one family."""

    def search(self, family: F, request: Request) -> tuple[F, Evidence]:
        """The evidence, and the family with whatever it must keep of the search."""

    def best(self, family: F, n_jobs: int) -> Flags | None:
        """The `BEST_MODELS` of each size, where they are found sooner than by listing all."""

    def draws(self, family: F, options: RunOptions, known: SizeTable) -> ModelSample | None:
        """Many draws from the exact weights, where they are made quickly."""

    def stand_in(self, family: F, leaders: Leaders) -> StandIn:
        """As like the family as can be, near the ``leaders``."""


def engines_of(family: Family) -> Engines[Any]:
    match family:
        case Gaussian():
            return independent
        case Dependent():
            return dependent
        case Glm():
            return glm
    raise TypeError(f"No engine serves the {family.name} family.")


def searched(family: Family, request: Request) -> tuple[Family, Evidence]:
    return engines_of(family).search(family, request)
