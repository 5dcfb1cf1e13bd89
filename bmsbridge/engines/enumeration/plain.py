"""The fastest subtree, for a constant g and plain, well-conditioned columns.

Here a model's weight is a half-integer power of its E[σ²], which takes a square root and a few
products in place of a logarithm and an exponential. That lets the last `PLAIN_LEVELS` columns go
down to their leaves and back up in one piece of straight-line code.
"""

import math

import numpy as np

from bmsbridge.engines.enumeration.algebra import NOISE, SECOND, WEIGHT, record_row
from bmsbridge.engines.enumeration.leaves import LARGEST_EXPONENT, TERMS_IN
from bmsbridge.engines.enumeration.picks import Picker, pick
from bmsbridge.engines.enumeration.twigs import records_above, rows_below
from bmsbridge.engines.enumeration.unrolling import Registers, larger, root_powers, unrolled
from bmsbridge.engines.enumeration.workspace import (
    COLUMNS,
    MASS_TO_DRAW,
    PLAIN_LEVELS,
    TALLIES,
    Workspace,
)
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.jit import inner_kernel
from bmsbridge.lanes import LaneArray, Lanes, lanes_of, zeros

_LEAVES, _SLOTS = 2**PLAIN_LEVELS, PLAIN_LEVELS + 1
_AT_ONCE = 8
# Rows of `Workspace.plain`: constants, then runs of rows by slot, and the leaves' weights.
_DOF, _SHRINKAGE, _INTERCEPT, _SLOPE, _LEAST_RATIO, _LOG_WEIGHT, _BOUNDS = range(7)
_PEAKS, _TOTALS, _WEIGHTS = (_BOUNDS + run * _SLOTS for run in (1, 2, 3))


def _sum_subtree(
    _: int, factor: LaneArray, plain: LaneArray, tallies: LaneArray, *targets: LaneArray
) -> None:
    rows, residuals = rows_below(factor, PLAIN_LEVELS)
    intercept, slope = plain[_INTERCEPT], plain[_SLOPE]
    least = intercept + slope * factor[0]
    variances = [intercept + slope * residual for residual in residuals]
    for first in range(0, _LEAVES, _AT_ONCE):
        ratios = [least / variance for variance in variances[first : first + _AT_ONCE]]
        powers = root_powers(ratios, plain[_DOF], plain[_LEAST_RATIO])
        for leaf, power in enumerate(powers, first):
            plain[_WEIGHTS + leaf] = power * plain[_BOUNDS + leaf.bit_count()]
    share, added, peaks = plain[_SHRINKAGE], Registers(), Registers()
    square = share * share

    def record_of(leaf: int) -> LaneArray:
        record, slot, weight = Registers(), leaf.bit_count(), plain[_WEIGHTS + leaf]
        error_variance = weight * variances[leaf]
        added[slot * TALLIES] += error_variance
        peaks[slot] = larger(weight, peaks.values.get(slot, weight))
        record[WEIGHT], record[NOISE] = weight, error_variance * share
        record[SECOND] = weight * square
        return record

    records = records_above(PLAIN_LEVELS, rows.__getitem__, record_of, added)[0]
    added.add_to(tallies)
    for slot, (record, target) in enumerate(zip(records, targets, strict=True)):
        target[WEIGHT], target[NOISE] = record[WEIGHT], record[NOISE]
        plain[_TOTALS + slot], plain[_PEAKS + slot] = record[WEIGHT], peaks[slot]
        for i in range(PLAIN_LEVELS + 1 if slot else 1):
            for entry in range(record_row(i) + 1, record_row(i + 1)):
                target[entry] = record[entry]


sum_subtree = unrolled(_sum_subtree)


@inner_kernel(forceinline=True)
def set_constants(prior: Shrinkage, plain: LaneArray) -> None:
    share, intercept, slope = shrinkage.constant_g_line(prior)
    plain[_DOF], plain[_INTERCEPT], plain[_SLOPE] = prior.dof, intercept, slope
    plain[_SHRINKAGE] = share
    plain[_LEAST_RATIO] = math.exp(-4 * LARGEST_EXPONENT / prior.dof)


@inner_kernel(forceinline=True)
def set_bounds(
    prior: Shrinkage, work: Workspace, residual: Lanes, log_prior: Lanes, slot: int, columns: int
) -> bool:
    """Store each slot's weight at the subtree's least residual; return whether all are in range."""
    plain, log_scale = lanes_of(work.plain), lanes_of(work.log_scale)
    columns_in = lanes_of(work.lane)[COLUMNS] + columns
    log_weight = log_prior + shrinkage.fixed_g_log_bayes_factor(prior, columns_in, residual)
    largest = zeros()
    for more in range(_SLOTS):
        exponent = log_weight - (log_scale[slot + more] + 0.5 * more * prior.log_growth)
        plain[_BOUNDS + more] = math.exp(exponent)
        largest = max(largest, exponent)
    return not np.any(largest > LARGEST_EXPONENT)


@inner_kernel(forceinline=True)
def offer_leaves(work: Workspace, picker: Picker, first: int, slot: int, chosen: int) -> None:
    plain, lane, log_scale = lanes_of(work.plain), lanes_of(work.lane), lanes_of(work.log_scale)
    bar, rate, heights = lanes_of(work.bar), lanes_of(work.rate), lanes_of(work.heights)
    mass = lane[MASS_TO_DRAW]
    wanted = mass < 0.0
    for more in range(_SLOTS):
        wanted = wanted | (plain[_PEAKS + more] > heights[slot + more])
        mass -= plain[_TOTALS + more] * rate[slot + more]
    if not np.any(wanted | (mass < 0.0)):
        lane[MASS_TO_DRAW] = mass
        return
    for leaf in range(_LEAVES):
        weight, own = plain[_WEIGHTS + leaf], slot + TERMS_IN[leaf]
        lane[MASS_TO_DRAW] -= weight * rate[own]
        if np.any((lane[MASS_TO_DRAW] < 0.0) | (weight > heights[own])):
            plain[_LOG_WEIGHT] = np.where(
                weight > 1e-200, math.log(weight) + log_scale[own], -np.inf
            )
            log_weights, suffix = work.plain[_LOG_WEIGHT], chosen | leaf << 1
            pick(picker, work.lane, log_weights, work.bar, work.rate, first, own, suffix)
            heights[own] = math.exp(min(bar[own] - log_scale[own], LARGEST_EXPONENT))
