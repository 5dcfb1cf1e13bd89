"""From the chains' sums to a size table.

Only averages within a size are used, so the priors that the chains ran under drop out. The ratio
of neighbouring L_j is Bennett's: the mean chance of adding a term at size j over that of dropping
one at size j + 1. The same chances stand in for the inclusion indicators (Rao-Blackwell).
"""

import math

import numpy as np

from bmsbridge.arrays import Floats
from bmsbridge.engines.sampling.tally import BLOCKS, DRAWS, ERROR_VARIANCE, HITS, Guide
from bmsbridge.evidence.table import SizeTable
from bmsbridge.jit import kernel

_LEAST_HITS = 20
_LEAST_CHANCE = 1e-200


@kernel(_nrt=False)
def _pool(sums: Floats, log_odds: Floats, log_ratios: Floats, inclusion: Floats) -> None:
    """Fill ``inclusion``, and overwrite each of ``log_ratios`` that the sums can estimate."""
    sizes, terms = len(sums), inclusion.shape[1]
    adds, drops = BLOCKS + terms, BLOCKS + 2 * terms
    from_below = 0.0
    for size in range(sizes):
        up = down = from_above = 0.0
        if size + 1 < sizes:
            for term in range(terms):
                up += sums[size, adds + term]
                down += sums[size + 1, drops + term]
        linked = min(up, down) > _LEAST_CHANCE
        if linked:
            from_above = up / down
            log_ratios[size] = math.log(from_above * sums[size + 1, DRAWS] / sums[size, DRAWS])
            log_ratios[size] -= log_odds[size]
        for term in range(terms if sums[size, DRAWS] > 0 else 0):
            inside = sums[size, BLOCKS + term]
            outside = sums[size, DRAWS] - inside
            if from_below:
                inside += from_below * sums[size - 1, adds + term] - sums[size, drops + term]
            if linked:
                outside += from_above * sums[size + 1, drops + term] - sums[size, adds + term]
            inside, outside = max(inside, 0.0), max(outside, 0.0)
            if inside + outside > 0:
                inclusion[size, term] = inside / (inside + outside)
            else:  # every chance of a flip was one, to rounding
                inclusion[size, term] = sums[size, BLOCKS + term] / sums[size, DRAWS]
        from_below = down / up if linked else 0.0


def pool(
    sums: Floats, guide: Guide, guess: Floats, total: Floats, terms: int
) -> tuple[SizeTable, Floats]:
    """The size table, and its log evidence with ``guess`` bridging the sizes never drawn.

    ``sums`` is all or part of the ``total``, which picks the method for all parts alike.
    """
    sizes, columns = len(sums), (sums.shape[1] - BLOCKS - 3 * terms) // 2
    log_ratios = guess[1:] - guess[:-1]
    inclusion = np.zeros((terms + 1, terms))
    _pool(sums, guide.log_odds, log_ratios, inclusion)
    draws = sums[:, DRAWS]
    bridged = np.zeros(sizes)
    np.cumsum(log_ratios, out=bridged[1:])
    few_hits = total[:, HITS].sum() < _LEAST_HITS or not sums[:, HITS].any()
    if few_hits or total[0, DRAWS] >= _LEAST_HITS:
        bridged += guide.reference_log_weights[0]  # size 0 has one model
    else:
        bridged += _log_scale(sums, guide, bridged)
    table = SizeTable(
        np.full(terms + 1, -np.inf),
        inclusion,
        np.zeros((terms + 1, columns)),
        np.zeros((terms + 1, columns)),
        np.zeros(terms + 1),
    )
    np.copyto(table.log_evidence[:sizes], bridged, where=draws > 0)
    divisor = np.maximum(draws, 1)
    np.divide(sums[:, -2 * columns : -columns], divisor[:, None], out=table.mean[:sizes])
    np.divide(sums[:, -columns:], divisor[:, None], out=table.mean_square[:sizes])
    np.divide(sums[:, ERROR_VARIANCE], divisor, out=table.error_variance[:sizes])
    return table, bridged


def _log_scale(sums: Floats, guide: Guide, relative: Floats) -> float:
    """The log scale at which the reference models' shares of L_j match how often they came up."""
    drawn = sums[:, DRAWS] > 0
    log_expected = np.log(sums[drawn, DRAWS]) + (guide.reference_log_weights - relative)[drawn]
    return np.logaddexp.reduce(log_expected) - math.log(sums[:, HITS].sum())
