"""Making a sample of models agree with the exact means of the size table."""

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.jit import VECTORISE, kernel

_MOST_FEATURES = 96
_STEPS = 3


def calibrated(
    features: Floats, share: Floats, totals: Floats, batches: int
) -> tuple[Floats, Integers]:
    """Shares near these under which the ``features`` sum to ``totals``, and a batch for each model.

    The batches are alike in their features, so that they differ only by the error that is left.
    """
    mass, count = share.sum(), len(share)
    share = share / mass
    centre = share @ features
    features, gap = features - centre, totals / mass - centre
    sd = np.sqrt(share @ np.square(features))
    # A wider gap comes from models that are too rare to be in the sample.
    usable = np.flatnonzero(np.abs(gap) < 5 * sd * np.sqrt(share @ share))
    usable = usable[np.argsort(-sd[usable], kind="stable")[: min(_MOST_FEATURES, count // 4)]]
    features, gap = features.take(usable, axis=1), gap[usable]
    weighted = features * np.sqrt(share)[:, None]
    ridge = (0.01 + 2 * len(gap) / count) * np.diag(sd[usable] ** 2)
    whitening = np.linalg.inv(np.linalg.cholesky(weighted.T @ weighted + ridge)).T
    features, gap = features @ whitening, gap @ whitening
    for _ in range(_STEPS):
        share *= (1 + features @ (gap - share @ features)).clip(0.3, 3)
        share /= share.sum()
    loads = np.ones((count, len(gap) + 1))
    np.subtract(features, gap, out=loads[:, :-1])
    loads *= share[:, None]
    return mass * share, _balanced(loads, batches)


@kernel(fastmath=VECTORISE)
def _balanced(loads: Floats, batches: int) -> Integers:
    """Each row in turn joins the batch whose sum it does most to cancel."""
    sums, chosen = np.zeros((batches, loads.shape[1])), np.zeros(len(loads), np.int64)
    for row in range(len(loads)):
        least = np.inf
        for batch in range(batches):
            overlap = 0.0
            for column in range(loads.shape[1]):
                overlap += sums[batch, column] * loads[row, column]
            if overlap < least:
                least, chosen[row] = overlap, batch
        for column in range(loads.shape[1]):
            sums[chosen[row], column] += loads[row, column]
    return chosen
