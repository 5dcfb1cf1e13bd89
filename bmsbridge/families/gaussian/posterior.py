"""The distribution of z′β, plus noise, in each model: Student's t, or a mixture of them over g.

Predictions and coefficients are both of this form. A model without a coefficient has a point mass
at zero.
"""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
lazy from scipy.special import stdtrit

from bmsbridge.arrays import Flags, Floats, Integers, log
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.family import Bracket
from bmsbridge.families.gaussian import shrinkage, student
from bmsbridge.families.gaussian.least_squares import Solver, solved
from bmsbridge.families.gaussian.nodes import posterior_nodes
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.scaling import Scaling, Targets
from bmsbridge.jit import kernel
from bmsbridge.threads import in_parts

_PAIRS_AT_ONCE = 2**23


class Components(NamedTuple):
    """One for each model and each value of its shrinkage."""

    starts: Integers  # of each model's components, and their end
    shrinkage: Floats
    squared_scale: Floats
    chance: Floats
    weight: Floats
    cell: Integers
    stratum: Integers


class Located(NamedTuple):
    """Each target is ``origin + unit * x``. The x has a t distribution in each component."""

    location: Floats  # (components, targets)
    scale: Floats
    origin: Floats
    unit: Floats
    atom_at_zero: Flags


class StudentMixture[T](Protocol):
    """A posterior whose targets, described by a T, are `Students`."""

    models: WeightedModels
    dof: float
    n_jobs: int

    @property
    def components(self) -> Components: ...

    def located(self, targets: T) -> Located: ...


class GaussianPosterior:
    def __init__(
        self, problem: Problem, scaling: Scaling, models: WeightedModels, n_jobs: int
    ) -> None:
        self.problem, self.scaling, self.models, self.n_jobs = problem, scaling, models, n_jobs
        self.present = problem.space.columns_of(models.fits.included)
        self.dof = float(problem.space.dof)
        self._columns, self._residual = self.present.sum(axis=1), models.fits.state[:, 0].copy()

    @cached_property
    def components(self) -> Components:
        prior, models = self.problem.shrinkage, self.models
        model, rest, chance = posterior_nodes(prior, self._columns, self._residual)
        return Components(
            np.searchsorted(model, np.arange(len(self.present) + 1)),
            1 - rest,
            (rest + (1 - rest) * self._residual[model]) / prior.dof,
            chance,
            models.share[model] * chance,
            models.cell[model],
            models.stratum[model],
        )

    @property
    def targets_at_once(self) -> int:
        # Each part refits every model, so a long list gets more memory rather than tiny parts.
        return max(_PAIRS_AT_ONCE // len(self.components.weight), 24)

    def located(self, targets: Targets) -> Located:
        rows, columns = np.nonzero(targets.z)
        single = np.array_equal(rows, range(len(targets.z))) and not targets.noise.any()
        plain = single and (targets.z[rows, columns] == 1).all()
        found = self._known(columns) if plain else self._solved(targets)
        return Located(*found, targets.origin, targets.unit, targets.noise == 0)

    def _known(self, columns: Integers) -> tuple[Floats, Floats]:
        """A coefficient's least squares follow from its moments, without fitting again."""
        fits, parts = self.models.fits, self.components
        _, mean, square, scale, _ = shrinkage.evaluate(
            self.problem.shrinkage, self._columns, self._residual
        )[..., None]
        slopes = fits.mean.take(columns, axis=1) / mean.clip(1e-300)
        inverse = fits.variance.take(columns, axis=1)
        if len(parts.weight) > len(fits):
            inverse = (inverse - shrinkage.variance(mean, square) * slopes**2).clip(0)
            copies = np.diff(parts.starts)
            slopes, inverse, scale = (one.repeat(copies, 0) for one in (slopes, inverse, scale))
        slopes *= parts.shrinkage[:, None]
        inverse *= (parts.shrinkage * parts.squared_scale)[:, None] / scale.clip(1e-300)
        return slopes, np.sqrt(inverse, out=inverse)

    def _solved(self, targets: Targets) -> tuple[Floats, Floats]:
        factor, parts = self.problem.space.factor, self.components
        location, scale = np.empty((2, len(parts.weight), len(targets.z)))
        columns = np.array(targets.z.T, order="C")

        def locate(models: slice) -> None:
            student.locations_and_scales(
                Solver.of(factor, self.present[models]), parts.starts[models.start :],
                parts.shrinkage, parts.squared_scale, columns, np.array(targets.noise), location,
                scale, np.empty((6, len(targets.z) + 4)),
            )  # fmt: skip

        in_parts(locate, len(self.present), self.n_jobs)
        return location, scale

    def coefficients(self, columns: Integers) -> Students:
        return Students(self, self.scaling.coefficients(columns))

    def predictions(self, rows: Rows, kind: str) -> Students:
        return Students(self, self.scaling.predictions(rows, kind))

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        models, width = self.models, self.present.shape[1]
        _, mean, square, scale, _ = shrinkage.evaluate(
            self.problem.shrinkage, self._columns[chosen], self._residual[chosen]
        )
        weights = models.share[chosen] * np.array([shrinkage.variance(mean, square), scale])
        places, sums = np.full(width, -1), np.zeros((models.batches, len(columns), width))
        places[columns] = np.arange(len(columns))
        solver = Solver.of(self.problem.space.factor, self.present[chosen])
        _add_covariances(solver, weights, places, models.batch[chosen], sums)
        return sums


@kernel(_nrt=False)
def _add_covariances(
    solver: Solver, weights: Floats, places: Integers, batch: Integers, sums: Floats
) -> None:
    """``weights`` holds each model's share times Var(s), and times E[sσ²]."""
    for place in range(len(solver.models)):
        model, (size, _, _, order, work) = solver.models[place], solved(solver, place)
        for i in range(size):
            for j in range(size if places[order[i]] >= 0 else 0):
                inverse = 0.0
                for row in range(max(i, j), size):
                    inverse += work[row, i] * work[row, j]
                sums[batch[model], places[order[i]], order[j]] += (
                    weights[0, model] * work[size, i] * work[size, j] + weights[1, model] * inverse
                )


class Students:
    """The Gaussian family's `Distribution`."""

    def __init__[T](self, posterior: StudentMixture[T], targets: T) -> None:
        located = posterior.located(targets)
        self._location, self._scale, self.origin, self.unit, self.atom_at_zero = located
        self._parts, self._cells = posterior.components, posterior.models.cells
        self._dof, self._n_jobs = posterior.dof, posterior.n_jobs
        self._summary: tuple[Floats | None, Floats] = None, np.empty(0)  # for the last weights

    def cdf(self, x: Floats, *, mirrored: bool = False) -> Floats:
        parts, table = self._parts, student.cdf_table(self._dof)
        sums = np.zeros((2, self._cells, len(x)))

        def add(rows: slice) -> tuple[slice, Floats]:
            cell = parts.cell[rows]
            first, last = cell.min(), cell.max()  # there may be a cell for every model
            location = -self._location[rows] if mirrored else self._location[rows]
            own = np.zeros((2, last + 1 - first, len(x)))
            student.add_distributions(
                location, self._scale[rows], parts.weight[rows], cell - first, np.array(x), table,
                own[0], own[1], np.empty((4, len(x))),
            )  # fmt: skip
            return slice(first, last + 1), own

        for span, own in in_parts(add, len(parts.weight), self._n_jobs):
            sums[:, span] += own
        return sums

    def log_density(self, x: Floats) -> Floats:
        parts, dof = self._parts, self._dof
        by_model = np.empty((len(parts.starts) - 1, len(x)))

        def fill(models: slice) -> None:
            starts = parts.starts[models.start : models.stop + 1]
            rows = slice(starts[0], starts[-1])
            location, scale = self._location[rows], self._scale[rows]
            logs = -(dof + 1) / 2 * np.log1p(((x - location) / scale) ** 2 / dof)
            logs += log(parts.chance[rows, None]) - np.log(scale) + student.log_peak(dof)
            if len(logs) >= len(starts):
                logs = np.logaddexp.reduceat(logs, starts[:-1] - starts[0])
            by_model[models] = logs

        in_parts(fill, len(by_model), self._n_jobs)
        return by_model

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        weight = self._parts.weight * weights[self._parts.stratum]
        if self._summary[0] is not weights:
            self._summary = weights, student.summary(self._location, self._scale, weight)
        centre, variance, spread, least, most, widest = self._summary[1]
        standard, mass = stdtrit(self._dof, probability), weight.sum()
        low, high = least + min(standard, 0) * widest, most + max(standard, 0) * widest
        sd = np.sqrt((mass * variance - centre**2).clip(spread**2))
        return Bracket((centre + standard * sd).clip(mass * low, mass * high), spread, low, high)
