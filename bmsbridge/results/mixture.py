"""The posterior distribution of z′β, plus noise: a mixture of t over the models. Arrays only.

Predictions and coefficients are both of this form. A model without a coefficient adds a point
mass at zero.
"""

from functools import cached_property

import numpy as np

from bmsbridge.arrays import Floats, log
from bmsbridge.priors import shrinkage
from bmsbridge.results import student
from bmsbridge.results.averaging import Averager, Estimate, Quantities
from bmsbridge.threads import in_parts

_PAIRS_AT_ONCE = 2**21
_JUST_BELOW_ZERO = -1e-290


class Components:
    """What all targets share: a component for each model and each value of its shrinkage."""

    def __init__(self, averager: Averager) -> None:
        self.averager = averager
        problem, models = averager.search.problem, averager.models
        self.space, self.dof = problem.space, float(problem.space.dof)
        self.present = self.space.columns_of(models.fits.included)
        residual = models.fits.residual
        rest, self.chance = shrinkage.posterior_nodes(
            problem.shrinkage, self.present.sum(axis=1), residual
        )
        self.shrinkage = 1 - rest
        self.squared_scale = (rest + self.shrinkage * residual[:, None]) / self.dof
        self.weight = (models.share[:, None] * self.chance).ravel()
        self.cell = np.repeat(models.cell, rest.shape[1])
        self.group = np.repeat(models.group, rest.shape[1])

    @property
    def targets_at_once(self) -> int:
        # Each part refits every model, so a long list gets more memory rather than tiny parts.
        return max(_PAIRS_AT_ONCE // len(self.weight), 24)


class Mixture:
    """One distribution for each row z of ``targets``, with ``noise`` times σ² added."""

    def __init__(self, components: Components, targets: Floats, noise: Floats) -> None:
        self.components, self.averager = components, components.averager
        self.location, self.scale = np.empty((2, len(components.weight), len(targets)))
        self._n_jobs = self.averager.search.request.options.n_jobs
        nodes, columns = components.shrinkage.shape[1], np.array(targets.T, order="C")

        def locate(models: slice) -> None:
            rows = slice(nodes * models.start, nodes * models.stop)
            student.locations_and_scales(
                components.space.factor, components.present[models], components.shrinkage[models],
                components.squared_scale[models], columns, np.array(noise),
                self.location[rows], self.scale[rows],
            )  # fmt: skip

        in_parts(locate, len(components.present), self._n_jobs)
        self.has_point_mass = noise == 0

    def _at(self, x: Floats, *, mirrored: bool = False) -> tuple[Quantities, Quantities]:
        """The distribution function and density of each target, or of its negative."""
        parts, cells = self.components, self.averager.cell_shares.size
        table = student.cdf_table(parts.dof)
        sums = np.zeros((2, cells, len(x)))

        def add(rows: slice) -> tuple[slice, Floats]:
            cell = parts.cell[rows]
            first, last = cell.min(), cell.max()  # there may be a cell for every model
            location = -self.location[rows] if mirrored else self.location[rows]
            own = np.zeros((2, last + 1 - first, len(x)))
            student.add_distributions(
                location, self.scale[rows], parts.weight[rows], cell - first, np.array(x), table,
                own[0], own[1],
            )  # fmt: skip
            return slice(first, last + 1), own

        for span, own in in_parts(add, len(parts.weight), self._n_jobs):
            sums[:, span] += own
        cdf, density = sums
        return self.averager.from_cells(cdf), self.averager.from_cells(density)

    def exceedance(self, x: Floats) -> Quantities:
        # Not one minus the distribution function, which loses a small probability's digits.
        above, _ = self._at(_JUST_BELOW_ZERO - x, mirrored=True)
        return Quantities(above.log_evidence, above.values.clip(0, 1))

    def density(self, x: Floats) -> Estimate:
        """Of a single target's continuous part, at many points; accurate relative to its peak."""
        return self.averager.estimate(self._at(x)[1]).mapped(lambda values: values.clip(0))

    def log_density(self, x: Floats) -> Estimate:
        """Accurate in the tails too. There must be noise."""
        parts = self.components
        most = log(parts.weight * self.averager.ceilings[parts.group])
        densities = np.empty_like(self.location)

        def take_logs(rows: slice) -> Floats:
            scale = self.scale[rows]
            logs = np.log1p(np.square((x - self.location[rows]) / scale) / parts.dof)
            densities[rows] = -(parts.dof + 1) / 2 * logs - np.log(scale)
            return (densities[rows] + most[rows, None]).max(axis=0)

        def undo_logs(rows: slice) -> None:
            np.exp((densities[rows] - peak).clip(max=690), out=densities[rows])

        # Scaled so that the component which can add most to a density adds about one.
        peak = np.max(in_parts(take_logs, len(most), self._n_jobs), axis=0)
        in_parts(undo_logs, len(most), self._n_jobs)
        by_model = np.einsum(
            "mn,mnq->mq", parts.chance, densities.reshape(*parts.chance.shape, len(x))
        )
        estimate = self.averager.estimate(self.averager.listed(by_model))
        return estimate.mapped(lambda values: log(values) + peak + student.log_peak(parts.dof))

    def interval(self, level: float) -> Estimate:
        """The equal-tailed interval, or the smallest one that holds every prior's."""
        ends = [self._quantile((1 - level) / 2, side=-1), self._quantile((1 + level) / 2, side=0)]
        return Estimate(
            np.concatenate([end.values for end in ends], axis=1),
            np.concatenate([end.at for end in ends]),
        )

    @cached_property
    def _extent(self) -> tuple[Floats, Floats, Floats]:
        def extremes(rows: slice) -> tuple[Floats, Floats, Floats]:
            location = self.location[rows]
            return -location.min(axis=0), location.max(axis=0), self.scale[rows].max(axis=0)

        below, most, widest = np.max(in_parts(extremes, len(self.scale), self._n_jobs), axis=0)
        return -below, most, widest

    def _quantile(self, probability: float, side: int) -> Estimate:
        """Where the lower (``side`` 0) or upper (−1) distribution function is ``probability``."""
        from scipy.special import ndtri, stdtrit

        parts, averager = self.components, self.averager
        weight = parts.weight * averager.middle[parts.group]
        standard, spread = stdtrit(parts.dof, probability), weight @ self.scale
        x = weight @ self.location + standard * spread
        least, most, widest = self._extent
        low, high = least + min(standard, 0) * widest, most + max(standard, 0) * widest
        # The last step leaves about its own square, which a sample's error would swamp.
        tolerance = spread * (1e-5 if averager.models.batches == 1 else 1e-2)
        if self.has_point_mass.any():
            before, after = (
                self._probability(np.full(len(x), point), side)[0].value[0]
                for point in (_JUST_BELOW_ZERO, 0.0)
            )
            low = np.where(self.has_point_mass & (before <= probability), low.clip(0), low)
            high = np.where(self.has_point_mass & (after >= probability), high.clip(max=0), high)
            x = x.clip(low, high)
        done = np.zeros(len(x), dtype=bool)
        for _ in range(200):
            cdf, slope = self._probability(x, side)
            reached = cdf.value[0]
            low, high = np.where(reached < probability, [x, high], [low, x])
            # On the probit scale a mixture is nearly straight, so Newton needs about three steps.
            with np.errstate(all="ignore"):
                score = ndtri(reached)
                step = (ndtri(probability) - score) * np.exp(-(score**2) / 2) / slope
                step /= np.sqrt(2 * np.pi)
            inside = (low <= x + step) & (x + step <= high)
            finished = inside & (np.abs(step) <= tolerance) | (high - low <= 1e-10 * spread)
            x = np.where(done, x, np.where(inside, x + step, (low + high) / 2))
            done |= finished
            if done.all():
                break
        sensitivity = np.divide(1, slope, out=np.zeros_like(slope), where=(slope > 0) & (x != 0))
        return cdf.mapped(lambda values: x - (values - reached) * sensitivity)

    def _probability(self, x: Floats, side: int) -> tuple[Estimate, Floats]:
        """One bound on the distribution function at ``x``, and its slope."""
        cdf, density = self._at(x)
        both = self.averager.estimate(cdf)
        weights = self.averager.priors.weights(np.array(cdf.log_evidence[0]), both.at[side])
        slope = (weights * density.values[0].T).sum(axis=1)
        return Estimate(both.values[:, [side]], both.at[[side]]), slope
