"""Each model's marginal likelihood without each row, from a quadratic around its posterior mean."""

from functools import partial

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.build import Regression
from bmsbridge.families.gaussian.deletion import LEAST_LEFT, MOST_SHIFT
from bmsbridge.families.glm.counts import log_kernel, moments_given
from bmsbridge.families.glm.family import Glm
from bmsbridge.families.glm.likelihood import BINOMIAL, DISPERSION, INTERCEPT, NEGATIVE_BINOMIAL
from bmsbridge.families.glm.packing import packed_entries, packed_starts
from bmsbridge.families.glm.regressions import log_rising, null_model, parameters_of
from bmsbridge.families.shortcuts import Deletions, Shortcuts

_MOST_LEVERAGE = 0.5
_MOST_PREDICTOR_SHIFT = 1.0  # beyond which a row's log likelihood is far from quadratic


def shortcuts(family: Glm) -> Shortcuts:
    space, grouped = family.space, family.link.effects is not None
    information = np.inf if family.lacks_rows else family.training.information
    return Shortcuts(
        None if grouped or not family.g.value else partial(_deletions, family),
        (float(space.model_count) + 8000) * (2e-6 + 2e-8 * space.rows),
        slowdown=10 if grouped else 1,
        row_seconds=1e-5,
        rough=_by_laplace,
        bias=0.002 + 0.1 / information,
        bias_per_move=0.05,
    )


def _by_laplace(family: Glm, included: Flags) -> tuple[Floats, Floats]:
    logs = family.scales.log_prior_weights(included)
    means, possible = np.zeros((len(logs), family.space.n_columns)), np.isfinite(logs)
    rough = family.scales.laplace(included[possible], 1)
    logs[possible] += rough.log_marginal
    means[possible] = rough.mean[:, : means.shape[1]]
    return logs, means


def _deletions(family: Glm, _: Regression, included: Flags) -> Deletions:
    """For a g-prior and no groups. The prior's precision loses the row too."""
    regressions, present = family.scales.regressions, family.space.columns_of(included)
    own, g, precision = regressions.outcomes, family.g.value, regressions.precision
    assert precision is not None
    fits = regressions.fit(present, covariances=True)
    starts = packed_starts(parameters_of(present, regressions.shared))
    x, null = np.pad(regressions.x, [(0, 0), (0, 1)], constant_values=1.0), null_model(own)[0]
    null = null / (1 - null / null.sum()).clip(LEAST_LEFT) / g

    def without(part: slice) -> tuple[Floats, Floats]:
        y, trials, offset = own.y[part], own.trials[part], own.offset[part]
        changes, doubts = np.empty((2, len(included), len(y)))
        for model, mean in enumerate(fits.mean):
            columns = np.flatnonzero(present[model])
            z = x[part][:, np.append(columns, -1)]
            covariance = fits.packed[packed_entries(starts[model], len(columns) + 1)]
            variance, z = np.vecdot(z @ covariance, z), z[:, :-1]
            slope, log_alpha = z @ mean[columns], mean[DISPERSION]
            height, score, weight = _row_terms(
                own.kind, slope + mean[INTERCEPT] + offset, y, trials, log_alpha
            )
            inverse = np.linalg.inv(precision[np.ix_(columns, columns)])
            free, prior_free = 1 - weight * variance, 1 - null[part] * np.vecdot(z @ inverse, z)
            least = np.minimum(free, prior_free)
            free[least < LEAST_LEFT] = prior_free[least < LEAST_LEFT] = np.nan
            shift = score * variance / free
            changes[model] = score * shift + np.log(prior_free / free) + null[part] * slope**2
            changes[model] = changes[model] / 2 - height
            far = (np.abs(shift) > _MOST_PREDICTOR_SHIFT) | (score * shift > MOST_SHIFT * free)
            doubts[model] = far | (least < 1 - _MOST_LEVERAGE)
        return changes, doubts

    return without


def _row_terms(
    kind: int, predictor: Floats, y: Floats, trials: Floats, log_alpha: float
) -> tuple[Floats, Floats, Floats]:
    """The log likelihood, its slope in the predictor and minus its curvature."""
    constant = np.zeros(len(y))
    if kind == NEGATIVE_BINOMIAL:
        size = np.exp(-log_alpha)
        kind, predictor, trials = BINOMIAL, predictor + log_alpha, y + size
        constant = log_rising(y, size)
    mean, weight = moments_given(kind, predictor, trials)
    return constant + log_kernel(kind, predictor, y, trials), y - mean, weight
