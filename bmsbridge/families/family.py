"""What a family offers. Every result, plot and report rests on these protocols alone.

Coefficients are in the model space's order and in the family's working units.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.evidence.table import SizeTable
from bmsbridge.models.space import ModelSpace


class Bracket(NamedTuple):
    """Where to look for each target's quantile, under any weights on the models."""

    guess: Floats
    spread: Floats  # a typical scale, which sets the tolerance
    low: Floats
    high: Floats


class Draws(NamedTuple):
    """A row a draw, in no set order. All but the coefficients are in the caller's units."""

    included: Flags
    coefficients: Floats
    intercept: Floats
    mean: Floats  # (draws, rows)
    observation: np.ndarray
    dispersion: Floats | None  # a Gaussian's σ or a negative binomial's α
    correlations: Floats  # (draws, however many of ρ and φ there are)


class Distribution(Protocol):
    """Several targets' distributions in each of a list of models.

    A target is ``origin + unit * x``, and the methods take x.
    """

    origin: Floats
    unit: Floats
    atom_at_zero: Flags  # whether some model puts probability on exactly zero

    def cdf(self, x: Floats, *, mirrored: bool = False) -> Floats:
        """The distribution function and its slope, summed by share: (2, cells, len(x)).

        ``x`` has a point for each target, or any number of points for a single target.
        ``mirrored`` is for minus the targets, which keeps the digits of a small upper tail.
        """

    def log_density(self, x: Floats) -> Floats:
        """(models, targets), accurate in the tails too."""

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        """The guess is for these weights on the strata."""


@runtime_checkable
class Discrete(Protocol):
    """What a `Distribution` of whole numbers offers besides."""

    def at_most(self, x: Floats, *, mirrored: bool = False) -> Floats:
        """The first part of `Distribution.cdf` alone."""


class Posterior(Protocol):
    """What a list of models says beyond its means and variances."""

    @property
    def targets_at_once(self) -> int:
        """How many targets one `Distribution` should hold."""

    def coefficients(self, columns: Integers) -> Distribution: ...

    def predictions(self, rows: Rows, kind: str) -> Distribution:
        """Of a new ``"observation"``, or of the ``"mean"`` response."""

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        """Covariances within the ``chosen`` models, summed by share: (batches, columns, p)."""


class Averages(Protocol):
    """What a family may draw on to predict. Arrays start with the estimate and its replicates."""

    @property
    def table(self) -> SizeTable: ...

    @property
    def models(self) -> WeightedModels: ...

    @property
    def posterior(self) -> Posterior: ...

    @property
    def middle(self) -> Floats:
        """The strata's probabilities under the central prior."""

    @property
    def ceilings(self) -> Floats:
        """The most that they can be."""

    @property
    def covariance(self) -> Floats:
        """The coefficients', under one prior."""

    def tabled(self, values: Floats, **scaling: Any) -> Quantities:
        """From a field of `table`. The keywords are those of `Quantities`."""

    def listed(self, by_model: Floats, **scaling: Any) -> Quantities:
        """From a row for each of `models`."""

    def from_cells(self, sums: Floats, **scaling: Any) -> Quantities:
        """From `WeightedModels.cell_sums`."""

    def estimate(self, quantities: Quantities) -> Estimate: ...


class CoefficientPrior(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def value(self) -> float: ...

    @property
    def setting(self) -> float | str:
        """The argument ``g`` that gives this prior for any rows: a number only if g is constant."""


class Words(NamedTuple):
    """For a methods paragraph."""

    models: str  # a plural noun
    priors: str  # sentences on the priors within one model


class Family(Protocol):
    """One table's regressions. It is a frozen dataclass, whose fields are its saved record."""

    @property
    def name(self) -> str: ...

    @property
    def space(self) -> ModelSpace: ...

    @property
    def g(self) -> CoefficientPrior: ...

    @property
    def units(self) -> Floats:
        """What turns working coefficients into the caller's. Working ones are standardized."""

    @property
    def null_log_likelihood(self) -> float:
        """What turns a log Bayes factor into a log marginal likelihood."""

    @property
    def lacks_rows(self) -> bool:
        """If so, it can fit only the models that its search did."""

    def with_rows(self, rebuilt: Self) -> tuple[Self, Family, Family]:
        """A loaded family given the rows of one ``rebuilt`` from a table, and two families that
        agree if that table is its own."""

    def fit(self, included: Flags) -> ModelFits:
        """The legal models given as (models, k) term indicators."""

    def posterior(self, models: WeightedModels, n_jobs: int) -> Posterior: ...

    def model_means(self, models: ModelFits, rows: Rows) -> Floats:
        """Each model's mean response, in the caller's units: (rows, models)."""

    def mean_response(self, over: Averages, rows: Rows, kind: str = "mean") -> Quantities:
        """Of the ``"mean"`` response, of an ``"observation"`` or on the ``"link"`` scale."""

    def response_sd(self, over: Averages, rows: Rows, kind: str) -> Floats:
        """Under one prior: (1 + replicates, 1, rows)."""

    def differences(self, over: Averages, rows: Rows, kind: str) -> Distribution:
        """Of the ``"mean"`` or its ``"link"``: the first half of the rows less the second."""

    def draw(self, over: Averages, count: int, rows: Rows, rng: np.random.Generator) -> Draws:
        """Independent draws under the central prior."""

    def intercept(self, over: Averages) -> Quantities: ...

    def intercept_sd(self, over: Averages) -> Floats:
        """As `response_sd`."""

    def changed(self, *, g: Any = None, **rules: Any) -> Self:
        """With a user's other ``g``, or other fields of `ModelSpace`. Itself if nothing differs."""

    def own_log_determinants(self, beside: Flags) -> Floats:
        """For dilution: of each free term's correlations, given its (k, p) columns ``beside``."""

    def without_data(self) -> Family:
        """The same models with Bayes factors of one, so that a search sums the prior alone."""

    def words(self) -> Words: ...

    def require_consistent(self) -> None:
        """Check what kernels rely on in a loaded record, beyond its fields' annotations."""


class Correlated(Protocol):
    """What a `Family` offers besides if its rows depend on each other."""

    def correlation(self, over: Averages, number: int) -> Distribution:
        """Of the ``number``-th of ρ and φ, on any increasing scale."""

    def correlation_at(self, number: int) -> Callable[[Floats], Floats]:
        """From that scale to the correlation."""

    def group_means(self, over: Averages, groups: Integers) -> Quantities: ...

    def group_effects(self, over: Averages, groups: Integers) -> Distribution: ...
