"""The posterior covariance of the coefficients under one prior. Arrays only."""

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.least_squares import solve_model
from bmsbridge.jit import kernel
from bmsbridge.priors import shrinkage
from bmsbridge.results.averaging import Averager, group_means


def cancels(variance: Floats, mean: Floats) -> Flags:
    """Where E[β²] − E[β]² has kept fewer than about six digits, as in a near-perfect fit."""
    return variance < 1e-10 * mean**2


def covariance(averager: Averager) -> Floats:
    """(1 + replicates, p, p), from the evidence's cross-moments or else from the model list."""
    evidence = averager.search.evidence
    if evidence.cross_moments is not None and evidence.sampling is None:
        mean = averager.middle @ evidence.table.mean
        matrix = np.tensordot(averager.middle, evidence.cross_moments, 1) - np.outer(mean, mean)
        if not cancels(np.diag(matrix), mean).any():
            return matrix[None]
    return _from_models(averager.unpruned)


@kernel
def _add_moments(
    factor: Floats,
    present: Flags,
    weights: Floats,
    deviations: Floats,
    batch: Integers,
    sums: Floats,
) -> None:
    """Add the second moments about a centre to each model's batch, with the first as a last row.

    ``weights`` holds each model's share, and that times Var(s) and E[sσ²].
    """
    columns = present.shape[1]
    order, work = np.empty(columns + 1, np.int64), np.empty((columns + 1, columns + 1))
    for model in range(len(present)):
        size, _, _ = solve_model(factor, present[model], order, work)
        total, deviation = sums[batch[model]], deviations[model]
        for i in range(columns):
            weighted = weights[0, model] * deviation[i]
            total[columns, i] += weighted
            for j in range(columns):
                total[i, j] += weighted * deviation[j]
        for i in range(size):
            for j in range(size):
                inverse = 0.0
                for row in range(max(i, j), size):
                    inverse += work[row, i] * work[row, j]
                total[order[i], order[j]] += (
                    weights[1, model] * work[size, i] * work[size, j] + weights[2, model] * inverse
                )


def _from_models(averager: Averager) -> Floats:
    problem, models = averager.search.problem, averager.models
    sizes = np.array([averager.priors.middle(row) for row in averager.log_evidence])
    present, columns = problem.space.columns_of(models.fits.included), problem.space.n_columns
    _, mean, square, scale, _ = shrinkage.evaluate(
        problem.shrinkage, present.sum(axis=1), models.fits.residual
    )
    weights = models.share * np.array([np.ones(len(mean)), shrinkage.variance(mean, square), scale])
    centre = models.share * averager.middle[models.group] @ models.fits.mean
    total = np.zeros(1)
    for size in np.unique(models.group):
        rows, sums = models.group == size, np.zeros((models.batches, columns + 1, columns))
        part, deviations = np.ascontiguousarray(weights[:, rows]), models.fits.mean[rows] - centre
        _add_moments(
            problem.space.factor, present[rows], part, deviations, models.batch[rows], sums
        )
        within = group_means(sums, averager.cell_shares[size, :, None, None])
        total = total + sizes[:, size, None, None] * within
    return total[:, :-1] - total[:, -1, :, None] * total[:, -1, None, :]
