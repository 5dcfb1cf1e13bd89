"""What an engine is asked to do."""

import os
from dataclasses import dataclass
from functools import cached_property

from bmsbridge.design.space import ModelSpace
from bmsbridge.priors.g import GPrior
from bmsbridge.priors.shrinkage import Shrinkage, prepare


@dataclass(frozen=True, eq=False)
class Problem:
    """The models and the prior on their coefficients."""

    space: ModelSpace
    g: GPrior

    @cached_property
    def shrinkage(self) -> Shrinkage:
        space = self.space
        return prepare(self.g, space.dof, space.max_columns, float(space.factor[-1, -1] ** 2))


@dataclass(frozen=True)
class RunOptions:
    """How to search. `bmsbridge.fit` documents each option."""

    seed: int = 0
    n_jobs: int = -1
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    force: bool = False
    tolerance: float | None = None
    draws: int | None = None
    theta_range: tuple[float, float] = (0.01, 0.99)
