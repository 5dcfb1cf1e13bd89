"""Walk every choice of the last terms (the suffix), for one choice of the rest in each lane."""

import math

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.space import SINGULAR_LENGTH
from bmsbridge.engines.enumeration.algebra import (
    NOISE,
    WEIGHT,
    absorb,
    factor_row,
    pad,
    record_row,
    write_row,
)
from bmsbridge.engines.enumeration.lanes import WIDTH, LaneArray, Lanes, inner_kernel, lanes_of
from bmsbridge.engines.enumeration.picks import Picker, pick
from bmsbridge.engines.enumeration.workspace import (
    COLUMNS,
    DOUBT,
    LOG_WEIGHT,
    MASS_TO_DRAW,
    MOMENTS,
    RESIDUAL,
    SIZE,
    Rules,
    Workspace,
)
from bmsbridge.priors import shrinkage
from bmsbridge.priors.g import LOCAL_EMPIRICAL_BAYES
from bmsbridge.priors.shrinkage import Shrinkage

# Weights stop growing here, short of overflow. The shard is then run again on a larger scale.
LARGEST_EXPONENT = 300.0
# Rows of `Workspace.path`. NEEDS has a bit for the level of each parent in the suffix.
_STAGE, _FACTOR, _HELD, NEEDS = range(4)
_ARRIVED, _LEFT_OUT, _TAKEN_IN = range(3)


@inner_kernel
def _read_tables(prior: Shrinkage, lane: Floats, more_columns: int) -> None:
    for i in range(WIDTH):
        columns = min(int(lane[COLUMNS, i]) + more_columns, len(prior.table) - 1)
        lane[LOG_WEIGHT, i] = shrinkage.log_bayes_factor(prior, columns, lane[RESIDUAL, i])
        four = shrinkage.moments(prior, columns, lane[RESIDUAL, i])
        lane[MOMENTS, i], lane[MOMENTS + 1, i], lane[MOMENTS + 2, i], lane[MOMENTS + 3, i] = four


@inner_kernel(forceinline=True)
def _posterior(prior: Shrinkage, lane: Floats, more_columns: int, residual: Lanes) -> tuple:
    """The log Bayes factor and the four moments."""
    values = lanes_of(lane)
    if prior.kind > LOCAL_EMPIRICAL_BAYES:
        values[RESIDUAL] = residual
        _read_tables(prior, lane, more_columns)
        four = values + MOMENTS
        return values[LOG_WEIGHT], (four[0], four[1], four[2], four[3])
    columns = values[COLUMNS] + more_columns
    return (
        shrinkage.fixed_g_log_bayes_factor(prior, columns, residual),
        shrinkage.fixed_g_moments(prior, columns, residual),
    )


@inner_kernel(forceinline=True)
def with_column(log_prior: Lanes, square: Lanes, dilution: float) -> Lanes:
    """The log prior after a column enters with this squared length, given those before it."""
    if dilution != 0:
        log_prior += dilution * math.log(square)
    return np.where(square < SINGULAR_LENGTH**2, -np.inf, log_prior)


@inner_kernel(forceinline=True)
def _take_in(
    records: LaneArray,
    stride: int,
    extents: np.ndarray,
    top: int,
    merge: bool,
    factor: LaneArray,
    low: int,
    high: int,
    doubt: Lanes,
) -> Lanes:
    """Give record ``top`` the rows after ``low`` up to ``high``; add it to the one below if asked."""
    source, extent = records + top * stride, extents[top]
    for i in range(low + 1, high + 1):
        place = top - (merge and i == high)
        target, slopes = records + place * stride, factor + factor_row(i)
        pad(target, extents[place], i)
        row = target + record_row(i)
        doubt = max(doubt, write_row(source, extent, slopes, 1.0 / slopes[i], row, i))
        extents[place] = i + 1
        if place == top:
            extent = i + 1
        else:
            for entry in range(record_row(extent)):
                target[entry] += source[entry]
    return doubt


@inner_kernel
def walk(
    rules: Rules,
    prior: Shrinkage,
    work: Workspace,
    picker: Picker,
    prefixes: Flags,
    levels: int,
    last_slot: int,
) -> None:
    """Leave a record at the bottom of each slot's stack, unless all its models are negligible.

    Leaving a term out rotates its rows into the factor of those undecided. Taking it in costs
    nothing on the way down. A finished subtree has pushed one record for each bit of ``found``.
    """
    lane, log_prior, cutoff = lanes_of(work.lane), lanes_of(work.log_prior), lanes_of(work.cutoff)
    factors, records, tallies = (
        lanes_of(work.factors),
        lanes_of(work.records),
        lanes_of(work.tallies),
    )
    path, depths, starts = work.path, work.depths, rules.term_starts
    terms = len(starts) - 1
    indices = starts[terms] - starts[terms - levels] + 1
    factor_stride, stride = factor_row(indices), record_row(indices)

    level, slot, columns, chosen, found = levels, 0, 0, 0, 0
    path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, level
    while level <= levels:
        stage, factor = path[_STAGE, level], factors + path[_FACTOR, level] * factor_stride
        path[_STAGE, level] += 1
        high = starts[terms] - starts[terms - level]
        low = starts[terms] - starts[terms - max(level - 1, 0)]

        if stage == _TAKEN_IN:
            held, doubt = path[_HELD, level], lane[DOUBT]
            for each in range(slot, slot + level):
                if found >> each & 1:
                    top, merge = factor_row(each) + depths[each] - 1, held >> each & 1 == 1
                    tallies[each * (levels + 1) + level] += records[top * stride + WEIGHT]
                    doubt = _take_in(
                        records, stride, work.extents, top, merge, factor, low, high, doubt
                    )
                    depths[each] -= merge
            lane[DOUBT] = doubt
            slot, columns, chosen = slot - 1, columns - (high - low), chosen ^ (1 << level)
            found |= held
            level += 1

        elif stage == _LEFT_OUT:
            path[_HELD, level] = found
            slot, columns, chosen = slot + 1, columns + (high - low), chosen | (1 << level)
            total = log_prior[level] + lanes_of(work.entry)[level]
            for i in range(low + 1, high + 1):
                total = with_column(total, factor[factor_row(i) + i], rules.dilution)
            room = rules.max_size - slot if path[NEEDS, level] & ~chosen == 0 else -1
            illegal = (lane[SIZE] > room) | (lane[COLUMNS] > rules.max_columns - columns)
            level -= 1
            log_prior[level] = np.where(illegal, -np.inf, total)
            path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, path[_FACTOR, level + 1]

        elif not np.any((factor[0] < cutoff[slot]) & (log_prior[level] > -np.inf)):
            found = 0
            level += 1

        elif level > 0 and slot < last_slot:
            level -= 1
            target = factors + level * factor_stride
            for i in range(high, low, -1):
                row = factor + factor_row(i)
                absorb(factor, target, i, row, row[i], lanes_of(work.spare))
                factor = target
            log_prior[level] = log_prior[level + 1]
            path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, level

        else:
            residual = factor[0]
            for i in range(1, high + 1):
                row = factor + factor_row(i)
                residual += row[i] * row[0] * row[0]
            log_weight, (mean, square, noise, error_variance) = _posterior(
                prior, work.lane, columns, residual
            )
            log_weight += log_prior[level]
            weight = math.exp(min(log_weight - lanes_of(work.log_scale)[slot], LARGEST_EXPONENT))
            top = factor_row(slot) + depths[slot]
            record = records + top * stride
            record[WEIGHT], record[NOISE] = weight, weight * noise
            record[record_row(0)], record[record_row(0) + 1] = -weight * mean, weight * square
            tallies[slot * (levels + 1)] += weight * error_variance
            work.extents[top] = 1
            depths[slot] += 1
            mass = lane[MASS_TO_DRAW] - weight * lanes_of(work.rate)[slot]
            lane[MASS_TO_DRAW] = mass
            if np.any((mass < 0.0) | (log_weight > lanes_of(work.bar)[slot])):
                lane[LOG_WEIGHT] = log_weight
                pick(picker, work.lane, work.bar[slot], work.rate[slot], prefixes, slot, chosen)
            found = 1 << slot
            level += 1
