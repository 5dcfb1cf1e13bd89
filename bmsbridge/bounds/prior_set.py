"""What model averaging needs of a set of priors, and the set with one member."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from bmsbridge.arrays import Floats, normalised


class Extremes(NamedTuple):
    """Each is (sides, quantities). The sides are lower and upper, or one for a single prior."""

    value: Floats
    at: Floats  # identifies the prior that attains the value


class PriorSet(Protocol):
    """Priors that give equal weight to the models within each group, such as a size.

    ``log_evidence`` has an entry for each group.
    """

    sides: ClassVar[int]

    def extremes(self, log_evidence: Floats, values: Floats, rows: Floats | None) -> Extremes:
        """Bound the posterior mean of each column of ``values``, or of ``values @ rows.T``."""

    def weights(self, log_evidence: Floats, at: Floats) -> Floats:
        """The groups' posterior probabilities, a row for each prior in ``at`` or one for all."""

    def middle(self, log_evidence: Floats) -> Floats:
        """The groups' posterior probabilities under a central member of the set."""

    def ceilings(self, log_evidence: Floats) -> Floats:
        """An upper bound on each group's posterior probability."""


@dataclass(frozen=True, eq=False)
class OnePrior:
    """Plain Bayesian model averaging, with a log prior weight for a model of each size."""

    log_prior: Floats
    sides: ClassVar[int] = 1

    def extremes(self, log_evidence: Floats, values: Floats, rows: Floats | None) -> Extremes:
        means = self.middle(log_evidence) @ values
        means = means if rows is None else rows @ means
        return Extremes(means[None], np.zeros((1, len(means))))

    def weights(self, log_evidence: Floats, at: Floats) -> Floats:
        return self.middle(log_evidence)[None]

    def middle(self, log_evidence: Floats) -> Floats:
        return normalised(log_evidence + self.log_prior)

    def ceilings(self, log_evidence: Floats) -> Floats:
        return self.middle(log_evidence)
