"""The posterior covariance of the coefficients under one prior. Arrays only."""

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.evidence.least_squares import solve_model
from bmsbridge.jit import kernel
from bmsbridge.priors import shrinkage
from bmsbridge.results.averaging import Averager, group_means


@kernel
def _add_moments(
    factor: Floats, present: Flags, weights: Floats, batch: Integers, sums: Floats
) -> None:
    """Add E[ββ′] to each model's batch, with E[β] as one more row.

    ``weights`` holds the model's share times E[s], E[s²] and E[sσ²].
    """
    columns = present.shape[1]
    order, work = np.empty(columns + 1, np.int64), np.empty((columns + 1, columns + 1))
    for model in range(len(present)):
        size, _, _ = solve_model(factor, present[model], order, work)
        total = sums[batch[model]]
        for i in range(size):
            total[columns, order[i]] += weights[0, model] * work[size, i]
            for j in range(size):
                inverse = 0.0
                for row in range(max(i, j), size):
                    inverse += work[row, i] * work[row, j]
                total[order[i], order[j]] += (
                    weights[1, model] * work[size, i] * work[size, j] + weights[2, model] * inverse
                )


def covariance(averager: Averager) -> Floats:
    """(1 + replicates, p, p), from the evidence's cross-moments or else from the model list."""
    evidence, problem = averager.search.evidence, averager.search.problem
    sizes = np.array([averager.priors.middle(row) for row in averager.log_evidence])
    if evidence.cross_moments is not None and evidence.sampling is None:
        second, mean = np.tensordot(sizes, evidence.cross_moments, 1), sizes @ evidence.table.mean
    else:
        models, columns = averager.models, problem.space.n_columns
        present = problem.space.columns_of(models.fits.included)
        moments = shrinkage.evaluate(problem.shrinkage, present.sum(axis=1), models.fits.residual)
        weights = moments[1:4] * models.share
        total = np.zeros(1)
        for size in np.unique(models.group):
            rows, sums = models.group == size, np.zeros((models.batches, columns + 1, columns))
            part = np.ascontiguousarray(weights[:, rows])
            _add_moments(problem.space.factor, present[rows], part, models.batch[rows], sums)
            within = group_means(sums, averager.cell_shares[size, :, None, None])
            total = total + sizes[:, size, None, None] * within
        second, mean = total[:, :-1], total[:, -1]
    return second - mean[:, :, None] * mean[:, None, :]
