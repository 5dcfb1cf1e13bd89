"""One table's rows and prior, laid out for the kernels, and Laplace fits of any list of models."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import gammaln

from bmsbridge.arrays import Flags, Floats, Integers, expit
from bmsbridge.families.glm import laplace, likelihood, siblings
from bmsbridge.families.glm.laplace import Prior, Solver
from bmsbridge.families.glm.likelihood import (
    BINOMIAL,
    DISPERSION,
    GROUP_VARIANCE,
    INTERCEPT,
    NEGATIVE_BINOMIAL,
    POISSON,
    Data,
    Work,
)
from bmsbridge.families.glm.packing import packed_starts
from bmsbridge.lanes import WIDTH, aligned
from bmsbridge.progress import progress_bar
from bmsbridge.threads import in_parts

_PARTS = 32
_LONG_LIST = 2**11  # a shorter one is not worth compiling another kernel
_FAINT_PRIOR = 1e-4


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The response and what belongs to it, a number for each row."""

    kind: int
    y: Floats
    trials: Floats  # ones for counts
    offset: Floats
    groups: Integers | None = None  # numbered from zero

    @property
    def log_constant(self) -> float:
        """The part of the log likelihood that the kernels leave out."""
        if self.kind != BINOMIAL:
            return -float(gammaln(self.y + 1).sum())
        failures = self.trials - self.y
        return float((gammaln(self.trials + 1) - gammaln(self.y + 1) - gammaln(failures + 1)).sum())


class Fits(NamedTuple):
    """A row a model. Parameters are those of a point, and zero where a model lacks them."""

    height: Floats  # of the log posterior's peak
    width: Floats  # what the log marginal likelihood adds to that
    mean: Floats
    variance: Floats
    # The lower triangles of the covariances of each model's own parameters, if asked for.
    packed: Floats = np.zeros(0)

    @property
    def log_marginal(self) -> Floats:
        return self.height + self.width

    def take(self, rows: Integers | slice) -> Fits:
        """Without the covariances."""
        return Fits(self.height[rows], self.width[rows], self.mean[rows], self.variance[rows])


@dataclass(frozen=True, eq=False)
class Regressions:
    """``precision`` is the coefficients' prior precision, or None to maximise the likelihood."""

    outcomes: Outcomes
    x: Floats  # (rows, p)
    precision: Floats | None

    def __reduce__(self) -> tuple:
        return Regressions, (self.outcomes, self.x, self.precision)

    @cached_property
    def data(self) -> Data:
        own, order, starts = self.outcomes, np.arange(len(self.x)), np.zeros(1, np.int64)
        if own.groups is not None:
            order = np.argsort(own.groups, kind="stable")
            starts = np.append(0, np.cumsum(np.unique(own.groups, return_counts=True)[1]))
        table = aligned(self.x.shape[1] + 4, -(-len(order) // WIDTH) * WIDTH)
        table[:-4, : len(order)] = self.x[order].T
        table[-4:, : len(order)] = np.array([order >= 0, own.y, own.trials, own.offset])[:, order]
        gamma_terms = _gamma_terms(own.y) if own.kind == NEGATIVE_BINOMIAL else np.zeros((0, 0))
        return Data(own.kind, table[:-3], table[-3], table[-2], table[-1], starts, gamma_terms)

    @cached_property
    def prior(self) -> Prior:
        own, columns = self.outcomes, self.x.shape[1]
        precision, (centre, start) = np.zeros((columns + 3,) * 2), np.zeros((2, columns + 3))
        if self.precision is not None:
            precision[:columns, :columns] = self.precision
        if own.kind == BINOMIAL:
            centre[GROUP_VARIANCE] = math.log(math.pi**2 / 3)
            typical = np.average(own.offset, weights=own.trials)
            start[INTERCEPT] = math.log(own.y.sum() / (own.trials - own.y).sum()) - typical
        else:
            start[INTERCEPT] = math.log(own.y.sum()) - np.logaddexp.reduce(own.offset)
        start[DISPERSION] = start[GROUP_VARIANCE] = -1.0
        proper = self.precision is not None
        return Prior(precision, proper, 1.0 if proper else _FAINT_PRIOR, centre, start)

    def solver(self, *, modes: bool = False) -> Solver:
        data, size = self.data, self.x.shape[1] + 3
        point, gradient, spare = np.zeros((3, size))
        work = Work(
            np.zeros(size, np.int64), point, gradient, spare, np.zeros((size, size)),
            aligned(likelihood.SPARE + 1, len(data.y)), np.zeros((4, len(data.group_starts) - 1)),
            aligned(size, WIDTH), likelihood.QUADRATURE,
        )  # fmt: skip
        width = -(-size // WIDTH) * WIDTH
        scratch = aligned(size, width), aligned(4, width), np.zeros(2)
        skewed = self.prior.proper and self.outcomes.groups is None and not modes
        tolerance = 1e-5 if self.prior.proper else 1e-9  # only a close search shows separation
        return Solver(data, self.prior, skewed, tolerance, work, np.zeros(2, np.int64), *scratch)

    @cached_property
    def _strongest_first(self) -> Integers:
        """The columns, by a rough measure of how far each moves a fit."""
        own = self.outcomes
        residual = own.y - own.trials * own.y.sum() / own.trials.sum()
        gram = self.x.T * own.trials @ self.x
        inverse = np.linalg.inv(gram + 0.01 * gram.diagonal().max(initial=0) * np.eye(len(gram)))
        strength = np.abs(inverse @ (residual @ self.x)) / np.sqrt(inverse.diagonal())
        return np.argsort(-strength, kind="stable")

    @cached_property
    def _any_union_fits(self) -> bool:
        """Whether `siblings` applies: no variance to fit, and no set of columns is singular."""
        least = np.linalg.eigvalsh(self.x.T @ self.x).min(initial=np.inf)
        return not self.shared[DISPERSION:].any() and bool(least > 1e-9 * len(self.x))

    def _tour(self, present: Flags) -> Integers:
        """A Gray-code order, in which most steps add or drop one weak column."""
        leading = self._strongest_first[:62]
        places = np.zeros(present.shape[1], np.int64)
        places[leading] = 2 ** np.arange(len(leading))[::-1]
        rank = np.einsum("mc,c->m", present, places)
        for shift in 1, 2, 4, 8, 16, 32:
            rank ^= rank >> shift
        return np.argsort(rank)

    def fit(
        self,
        present: Flags,
        n_jobs: int = 1,
        *,
        covariances: bool = False,
        modes: bool = False,
        progress: bool = False,
    ) -> Fits:
        """Fit the models with these (models, p) columns. None of them may be singular.

        ``modes`` puts those in place of the means, which is quicker.
        """
        present, models = np.array(present, order="C"), len(present)
        starts = np.zeros(models + 1, np.int64)
        if covariances:
            starts = packed_starts(parameters_of(present, self.shared))
        results, moments = np.full((2, models), np.nan), np.zeros((2, models, present.shape[1] + 3))
        order, packed = self._tour(present), np.empty(starts[-1])
        self.solver()  # lays out the rows before the threads share them
        in_step = models > _LONG_LIST and not covariances and self._any_union_fits

        with progress_bar("Fitting", models, show=progress) as advance:

            def run(part: slice) -> None:
                own, solver = order[part], self.solver(modes=modes)
                if in_step:
                    room, union = siblings.new_room(solver), present[0].copy()
                    siblings.fit_siblings(solver, room, present, own, results, moments, union)
                left = own[np.isnan(results[0, own])]
                laplace.fit_models(solver, present, left, results, moments, starts, packed)
                advance(len(own))

            in_parts(run, models, n_jobs, WIDTH * min(max(models // _PARTS // WIDTH, 2), 128))
        return Fits(results[0], results[1], moments[0], moments[1], packed)

    def log_posteriors(self, present: Flags, points: Floats, derive: bool = False) -> Floats:
        """At (models, draws) points of each model's own parameters. ``derive`` overwrites them."""
        logs = np.empty(points.shape[:2])
        laplace.log_posteriors(self.solver(), present, points, logs, derive)
        return np.where(logs > -np.inf, logs, -np.inf)

    def slopes(self, present: Flags, points: Floats) -> tuple[Floats, Floats]:
        """`log_posteriors`, and their gradients."""
        slopes = points.copy()
        return self.log_posteriors(present, slopes, derive=True), slopes

    @property
    def row_work(self) -> float:
        """The rows, counted by what they cost a fit. With groups each takes a quadrature."""
        return len(self.x) * (1.0 if self.outcomes.groups is None else 12.0)

    @property
    def shared(self) -> Flags:
        """Which of a point's last three parameters the models have."""
        own = self.outcomes
        return np.array([True, own.kind == NEGATIVE_BINOMIAL, own.groups is not None])


def parameters_of(present: Flags, shared: Flags) -> Flags:
    """(models, p + 3)"""
    return np.hstack([present, np.broadcast_to(shared, (len(present), 3))])


def null_model(outcomes: Outcomes) -> tuple[Floats, float]:
    """The Fisher weights W₀ and the log likelihood with only the intercept and the offset."""
    alone = Outcomes(outcomes.kind, outcomes.y, outcomes.trials, outcomes.offset)
    fits = Regressions(alone, np.zeros((len(alone.y), 0)), None).fit(np.zeros((1, 0), bool))
    if np.isnan(fits.height[0]):
        raise ValueError(
            "The model with only the intercept and the offset cannot be fitted. Check that the "
            "offset is on the scale of the link: a log, not the effort itself."
        )
    predictor = fits.mean[0, INTERCEPT] + alone.offset
    if alone.kind == BINOMIAL:
        weights = alone.trials * expit(predictor) * expit(-predictor)
    else:
        dispersion = -np.inf if alone.kind == POISSON else fits.mean[0, DISPERSION]
        weights = np.exp(-np.logaddexp(-predictor, dispersion))
    return weights, float(fits.height[0])


def log_rising(y: Floats, size: Floats) -> Floats:
    """ln Γ(y + size)/Γ(size), which a difference of two log gammas loses for a large size."""

    def beyond_stirling(x: Floats) -> Floats:
        small, inverse = np.minimum(x, 30), 1 / np.maximum(x, 30)
        exact = gammaln(small) - (small - 0.5) * np.log(small) + small - math.log(2 * math.pi) / 2
        series = inverse * np.polyval([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], inverse**2)
        return np.where(x < 30, exact, series)

    leading = y * (np.log(size) - 1) + (size + y - 0.5) * np.log1p(y / size)
    return leading + beyond_stirling(size + y) - beyond_stirling(size)


def _gamma_terms(y: Floats) -> Floats:
    values, counts = np.unique(y, return_counts=True)
    nodes = np.polynomial.chebyshev.chebpts1(13) / 2
    middles = np.arange(likelihood.LEAST_LOG, likelihood.MOST_LOG) + 0.5
    sums = [counts @ log_rising(values[:, None], np.exp(-middle - nodes)) for middle in middles]
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), np.transpose(sums)).T)
