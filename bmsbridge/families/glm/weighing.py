"""From a list of models to their `Catalogue`: fitted, checked, and refined or penalised."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.g import CONSTANT, GPrior, resolve_g
from bmsbridge.families.gaussian.least_squares import least_squares
from bmsbridge.families.glm import refinement
from bmsbridge.families.glm.catalogue import MOST_KEPT, Catalogue
from bmsbridge.families.glm.correction import Correction
from bmsbridge.families.glm.likelihood import (
    BINOMIAL,
    DISPERSION,
    GROUP_VARIANCE,
    INTERCEPT,
    POISSON,
)
from bmsbridge.families.glm.packing import leading_triangles, packed_starts, with_intercept
from bmsbridge.families.glm.refinement import Refined
from bmsbridge.families.glm.regressions import Fits, Outcomes, Regressions, parameters_of
from bmsbridge.families.glm.skewed import Skewed
from bmsbridge.shapes import Within

CRITERIA = {"bic": "BIC", "aicc": "AICc"}
_ANCHORS = 256  # known models, from which further ones are corrected
_MOST_INFLATION = 1e11  # of a variance by collinearity; cross-products keep five digits there
_SEPARATED = 1e5  # a variance this many times the null model's means that there is no maximum


@dataclass(frozen=True)
class Weighing:
    """A constant g, or with a ``value`` of zero, an information criterion."""

    name: str
    value: Annotated[float, Within(0, 1e100)]

    @classmethod
    def of(cls, g: Any, observations: int, columns: int) -> Weighing:
        if isinstance(g, str) and (name := CRITERIA.get(g.strip().casefold())):
            return cls(name, 0.0)
        prior = resolve_g(g, observations, columns)
        if prior.kind != CONSTANT:
            raise ValueError(
                f"g={g!r} is for family='gaussian' only. Other families take a constant g, such "
                "as 'UIP', 'BRIC' or a number, or the weights 'BIC' or 'AICc'."
            )
        return cls(prior.name, prior.value)

    @property
    def setting(self) -> float | str:
        return self.value or self.name

    @property
    def prior(self) -> GPrior:
        return GPrior(self.name, CONSTANT, self.value)

    def __str__(self) -> str:
        return str(self.prior) if self.value else f"none ({self.name} weights)"

    def penalty(self, parameters: Integers, rows: int) -> Floats:
        """Half the criterion's."""
        if self.name == "BIC":
            return parameters * math.log(rows) / 2
        with np.errstate(divide="ignore"):
            return parameters * rows / np.maximum(rows - parameters - 1.0, 0)


@dataclass(frozen=True, eq=False)
class Training:
    """The rows, which a saved fit leaves out."""

    outcomes: Outcomes
    x: Floats  # the working columns
    information: float  # the sum of the null model's Fisher weights
    null_height: float  # that model's greatest log likelihood, as the kernels count it
    terms: tuple[Hashable, ...]  # the free terms' names


@dataclass(frozen=True, eq=False)
class Scales:
    """What weighs the models of one table under one prior."""

    training: Training
    linear: Gaussian
    g: Weighing

    @cached_property
    def regressions(self) -> Regressions:
        training, factor = self.training, self.linear.space.factor[:, :-1]
        precision = factor.T @ factor * (training.information / (self.g.value or 1))
        return Regressions(training.outcomes, training.x, precision if self.g.value else None)

    @property
    def shift(self) -> float:
        """What turns a fit's height and width into a log Bayes factor."""
        volume = self.regressions.shared.sum() * math.log(2 * math.pi) / 2
        return float(bool(self.g.value) * volume - self.training.null_height)

    def log_prior_weights(self, included: Flags) -> Floats:
        """Minus infinity for a model that is singular, or too large for AICc."""
        space = self.linear.space
        if space.dilution or not space.full_rank:
            weights = self.linear.without_data().fit(included).log_prior_weight
        else:
            weights = np.einsum("mt,t->m", included, space.term_log_weights)
        if self.g.name == "AICc":
            weights[np.isinf(self._penalty(included))] = -np.inf
        return weights

    @cached_property
    def penalties(self) -> Floats:
        """Half an information criterion's, by the number of columns. Zeros under a g-prior."""
        space = self.linear.space
        parameters = np.arange(space.n_columns + 1) + self.regressions.shared.sum()
        return 0.0 * parameters if self.g.value else self.g.penalty(parameters, space.rows)

    def _penalty(self, included: Flags) -> Floats:
        space = self.linear.space
        return self.penalties[space.n_always + np.einsum("mt,t->m", included, space.term_widths)]

    def at_modes(self, included: Flags, n_jobs: int = 1) -> ModelFits:
        """Laplace's approximation alone, and without the constant `shift`."""
        fits, none = self.laplace(included, n_jobs, modes=True), np.zeros((len(included), 0))
        weights = fits.log_marginal, self.log_prior_weights(included)
        moments = fits.mean[:, :INTERCEPT], fits.variance[:, :INTERCEPT]
        return ModelFits(included, *weights, *moments, none, none)

    def laplace(self, included: Flags, n_jobs: int, **options: bool) -> Fits:
        """For models that are not singular."""
        space, regressions = self.linear.space, self.regressions
        if space.smallest_singular_value**2 < space.n_columns / _MOST_INFLATION:
            inflation = least_squares(space, included).inverse_diagonal.max(axis=1)
            self._refuse(
                included[inflation > _MOST_INFLATION],
                "the columns are so nearly collinear that no fit is accurate. Centre a covariate "
                "before raising it to a power, or leave one of them out.",
            )
        fits = regressions.fit(space.columns_of(included), n_jobs, **options)
        if self.g.value:
            self.refuse_unconverged(included[np.isnan(fits.height)])
            return fits
        variance = fits.variance[:, :INTERCEPT] * self.training.information
        doubtful = np.flatnonzero(np.isnan(fits.height) | (variance > _SEPARATED).any(axis=1))
        usual = least_squares(space, included[doubtful]).inverse_diagonal
        endless = (variance[doubtful] > _SEPARATED * usual).any(axis=1)
        self._refuse(
            included[doubtful[endless | np.isnan(fits.height[doubtful])]],
            "the likelihood has no maximum, since the covariates predict some rows perfectly "
            f"(separation). {self.g.name} needs one. Leave g= out: the default prior does not.",
        )
        fits.width[:] = -self._penalty(included)
        fits.variance[:, DISPERSION:] = 0.0
        return fits

    def refuse_unconverged(self, failed: Flags) -> None:
        self._refuse(
            failed,
            "the fit does not converge. Look for extreme values in these covariates or in the "
            "offset, or use a smaller g.",
        )

    def _refuse(self, failed: Flags, cause: str) -> None:
        if len(failed):
            smallest = np.flatnonzero(failed[failed.sum(axis=1).argmin()])
            names = checks.listing(self.training.terms[term] for term in smallest)
            others = f", and in {len(failed) - 1:,} more" * (len(failed) > 1)
            raise ValueError(f"In the model with {names or 'no free covariate'}{others}, {cause}")

    def catalogue(
        self, included: Flags, n_jobs: int = 1, matter: Floats | None = None, progress: bool = False
    ) -> Catalogue:
        """Of those models that have a positive prior.

        ``matter`` is for a sample, whose own weights do not show how much each model can matter.
        """
        log_prior = self.log_prior_weights(included)
        if not (possible := np.isfinite(log_prior)).all():
            included, log_prior = included[possible], log_prior[possible]
        fits = self.laplace(
            included, n_jobs, progress=progress, covariances=len(included) <= MOST_KEPT
        )
        present = self.linear.space.columns_of(included)
        size = np.einsum("mt->m", included, dtype=np.int64)
        if matter is None:
            matter = refinement.importance_of(fits.log_marginal + log_prior, size)
        refined = None
        if self.g.value:
            refined = refinement.refine(self.regressions, present, fits, matter, n_jobs)
        return Catalogue(
            self._recorded(included, log_prior, fits),
            np.argsort(-np.einsum("m,mt->t", matter, included), kind="stable"),
            *self._kept(present, fits, _sample(matter, size), refined, n_jobs),
            error=refined.error if refined else 0.0,
        )

    def correction(self, known: Catalogue) -> Correction | None:
        """What makes further Laplace fits agree with those that are ``known``."""
        if not self.g.value:
            return None
        order = known.kept[np.argsort(known.fits.size[known.kept], kind="stable")]
        models = known.fits.take(order[:: 1 + len(order) // _ANCHORS])
        mean = np.hstack([models.mean, models.nuisance[:, :1], models.state[:, :2]])
        variance = np.pad(models.variance, [(0, 0), (0, 3)])
        exact = Fits(models.log_bayes_factor - self.shift, np.zeros(len(models)), mean, variance)
        present = self.linear.space.columns_of(models.included)
        return Correction(present, self.laplace(models.included, 1), exact)

    def corrected(self, included: Flags, correction: Correction | None, n_jobs: int) -> ModelFits:
        """For models that have a positive prior. None of them is integrated."""
        fits = self.laplace(included, n_jobs)
        if correction:
            correction.apply(self.linear.space.columns_of(included), fits, n_jobs)
        return self._recorded(included, self.log_prior_weights(included), fits)

    def _recorded(self, included: Flags, log_prior: Floats, fits: Fits) -> ModelFits:
        mean, variance, share = fits.mean, fits.variance, np.zeros(len(included))
        share_odds = mean[:, GROUP_VARIANCE] - self._log_row_variance(mean[:, DISPERSION])
        if self.regressions.shared[GROUP_VARIANCE]:
            share = Skewed.of(share_odds, variance[:, GROUP_VARIANCE], share).mean_expit()
        return ModelFits(
            included,
            fits.log_marginal + self.shift,
            log_prior,
            mean[:, :INTERCEPT],
            variance[:, :INTERCEPT],
            np.column_stack([mean[:, INTERCEPT], share]),
            np.column_stack([mean[:, DISPERSION:], variance[:, DISPERSION:], share_odds]),
        )

    def _log_row_variance(self, log_alpha: Floats) -> Floats | float:
        """A row's own variance on the link scale, as in Nakagawa et al. (2017)."""
        own = self.training.outcomes
        if own.kind == BINOMIAL:
            return math.log(math.pi**2 / 3)
        alpha = 0.0 if own.kind == POISSON else np.exp(log_alpha)
        return np.log(np.log1p(1 / own.y.mean() + alpha))

    def _kept(
        self, present: Flags, corrected: Fits, kept: Integers, refined: Refined | None, n_jobs: int
    ) -> tuple[Integers, Floats, Floats]:
        """The kept models, with their covariances and skewness.

        Laplace's covariances grow as the ``corrected`` variance of each model's intercept did.
        """
        rest = kept if refined is None else np.setdiff1d(kept, refined.models)
        own, packed = present[rest], corrected.packed
        if len(packed):
            packed = self._linear_part(packed, present, np.isin(np.arange(len(present)), rest))
        else:
            packed = self.regressions.fit(own, n_jobs, covariances=True, modes=True).packed
            packed = self._linear_part(packed, own)
        starts = packed_starts(with_intercept(own))
        growth = corrected.variance[rest, INTERCEPT] / packed[starts[1:] - 1]
        packed *= np.repeat(growth, np.diff(starts))
        if refined is None:
            return kept, packed, np.zeros(own.shape)
        skewness, chosen = refined.skewness[:, :INTERCEPT], present[refined.models]
        return (
            np.append(rest, refined.models),
            np.append(packed, self._linear_part(refined.fits.packed, chosen)),
            np.vstack([own * skewness.sum(axis=0) / chosen.sum(axis=0).clip(1), skewness]),
        )

    def _linear_part(self, packed: Floats, present: Flags, wanted: Flags | bool = True) -> Floats:
        """The covariances of the columns and the intercept, in the ``wanted`` models."""
        leading = with_intercept(present) & np.reshape(wanted, (-1, 1))
        return leading_triangles(packed, parameters_of(present, self.regressions.shared), leading)


def _sample(matter: Floats, size: Integers) -> Integers:
    """All models, or a systematic sample that has the heavy ones and some of every size."""
    if len(matter) <= MOST_KEPT:
        return np.arange(len(matter))
    order = np.argsort(size.astype(np.int16), kind="stable")
    running = np.cumsum(np.sqrt(matter[order]))  # flattened, for priors that favour other models
    marks = (np.arange(MOST_KEPT) + 0.5) * running[-1] / MOST_KEPT
    heavy = np.argpartition(-matter, MOST_KEPT // 16)[: MOST_KEPT // 16]
    firsts = np.searchsorted(size[order], np.arange(size.max() + 1))
    return np.union1d(order[np.append(np.searchsorted(running, marks), firsts)], heavy)
