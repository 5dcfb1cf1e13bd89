"""Walk every choice of the last terms (the suffix), for one choice of the rest in each lane."""

import math

import numpy as np

from bmsbridge.engines.enumeration import plain, twigs
from bmsbridge.engines.enumeration.algebra import (
    WEIGHT,
    absorb,
    factor_row,
    pad,
    record_row,
    write_row,
)
from bmsbridge.engines.enumeration.leaves import TERMS_IN, weigh
from bmsbridge.engines.enumeration.picks import Picker
from bmsbridge.engines.enumeration.twigs import LAST_LEVEL_IN, LOG_PRIOR, RESIDUAL, ROW
from bmsbridge.engines.enumeration.workspace import (
    COLUMNS,
    DOUBT,
    LEAF,
    LEAVES,
    PLAIN_LEVELS,
    SIZE,
    TALLIES,
    TWIG_LEVELS,
    Rules,
    Workspace,
)
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH
from bmsbridge.jit import inner_kernel
from bmsbridge.lanes import LaneArray, Lanes, lanes_of

# Rows of `Workspace.path`. NEEDS has a bit for the level of each parent in the suffix.
_STAGE, _FACTOR, _HELD, NEEDS = range(4)
_ARRIVED, _LEFT_OUT, _TAKEN_IN = range(3)


@inner_kernel(inline="always")
def with_column(log_prior: Lanes, square: Lanes, dilution: float) -> Lanes:
    """The log prior after a column enters with this squared length, given those before it."""
    if dilution != 0:
        log_prior += dilution * math.log(square)
    return np.where(square < SINGULAR_LENGTH**2, -np.inf, log_prior)


@inner_kernel(inline="always")
def _within_caps(log_prior: Lanes, rules: Rules, lane: LaneArray, slot: int, columns: int) -> Lanes:
    over = (lane[SIZE] > rules.max_size - slot) | (lane[COLUMNS] > rules.max_columns - columns)
    return np.where(over, -np.inf, log_prior)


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
    doubt: LaneArray,
    means: bool,
) -> None:
    """Give record ``top`` its rows from ``low`` + 1 to ``high``, and add it to the one below."""
    source = records + top * stride
    for i in range(low + 1, high + 1):
        place, extent = top - (merge and i == high), extents[top]
        target, slopes = records + place * stride, factor + factor_row(i)
        pad(target, extents[place], i)
        extents[place] = i + 1
        if extent == i and twigs.FIRST_UNROLLED_ROW <= i <= twigs.LAST_UNROLLED_ROW:
            twigs.extend(4 * i + 2 * (place < top) + means, (source, target, slopes, doubt))
        else:
            row, variance = target + record_row(i), 1.0 / slopes[i]
            lost = write_row(source, extent, slopes, variance, row, i, target, place < top, means)
            doubt[0] = max(doubt[0], lost)


@inner_kernel
def walk(
    rules: Rules,
    prior: Shrinkage,
    work: Workspace,
    picker: Picker,
    first: int,
    levels: int,
    least_room: int,
    most_room: int,
) -> None:
    """Leave a record at the bottom of each slot's stack, unless all its models are negligible.

    Leaving a term out rotates its rows into the factor of those undecided. Taking it in costs
    nothing on the way down. A finished subtree has pushed one record for each bit of ``found``.
    """
    lane, log_prior, cutoff = lanes_of(work.lane), lanes_of(work.log_prior), lanes_of(work.cutoff)
    factors, records, leaves = lanes_of(work.factors), lanes_of(work.records), lanes_of(work.leaves)
    tallies, entry = lanes_of(work.tallies), lanes_of(work.entry)
    path, depths, starts = work.path, work.depths, rules.term_starts
    terms = len(starts) - 1
    indices = starts[terms] - starts[terms - levels] + 1
    factor_stride, stride = factor_row(indices), record_row(indices)

    plain.set_constants(prior, lanes_of(work.plain))

    level, slot, columns, chosen, found = levels, 0, 0, 0, 0
    path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, level
    while level <= levels:
        stage, factor = path[_STAGE, level], factors + path[_FACTOR, level] * factor_stride
        path[_STAGE, level] += 1
        high = starts[terms] - starts[terms - level]
        low = starts[terms] - starts[terms - max(level - 1, 0)]
        twig = level == high == TWIG_LEVELS and slot + 1 < most_room

        if stage == _TAKEN_IN:
            held, doubt, means = path[_HELD, level], lane + DOUBT, prior.kind != CONSTANT
            for each in range(slot, slot + level):
                if found >> each & 1:
                    top, merge = factor_row(each) + depths[each] - 1, held >> each & 1 == 1
                    tallies[each * TALLIES + level] += records[top * stride + WEIGHT]
                    _take_in(
                        records, stride, work.extents, top, merge, factor, low, high, doubt, means
                    )
                    depths[each] -= merge
            slot, columns, chosen = slot - 1, columns - (high - low), chosen ^ (1 << level)
            found |= held
            level += 1

        elif stage == _LEFT_OUT:
            path[_HELD, level] = found
            slot, columns, chosen = slot + 1, columns + (high - low), chosen | (1 << level)
            total = log_prior[level] + (-np.inf if path[NEEDS, level] & ~chosen else entry[level])
            for i in range(low + 1, high + 1):
                total = with_column(total, factor[factor_row(i) + i], rules.dilution)
            level -= 1
            log_prior[level] = _within_caps(total, rules, lane, slot, columns)
            path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, path[_FACTOR, level + 1]

        elif not np.any((factor[0] < cutoff[slot]) & (log_prior[level] > -np.inf)):
            found = 0
            level += 1

        elif (
            rules.plain
            and level == PLAIN_LEVELS
            and columns + level <= least_room
            and plain.set_bounds(prior, work, factor[0], log_prior[level], slot, columns)
        ):
            plain.sum_subtree(
                0,
                (
                    factor,
                    lanes_of(work.plain),
                    tallies + slot * TALLIES,
                    _push(work, stride, slot, 1),
                    _push(work, stride, slot + 1, PLAIN_LEVELS + 1),
                    _push(work, stride, slot + 2, PLAIN_LEVELS + 1),
                    _push(work, stride, slot + 3, PLAIN_LEVELS + 1),
                    _push(work, stride, slot + 4, PLAIN_LEVELS + 1),
                    _push(work, stride, slot + 5, PLAIN_LEVELS + 1),
                ),
            )
            plain.offer_leaves(work, picker, first, slot, chosen)
            found = ((2 << PLAIN_LEVELS) - 1) << slot
            level += 1

        elif level > 0 and slot < most_room and not twig:
            level -= 1
            target = factors + level * factor_stride
            for i in range(high, low, -1):
                row = factor + factor_row(i)
                absorb(factor, target, i, row, row[i], lanes_of(work.spare))
                factor = target
            log_prior[level] = log_prior[level + 1]
            path[_STAGE, level], path[_FACTOR, level] = _ARRIVED, level

        else:
            leaves[LOG_PRIOR] = log_prior[level]
            if twig:
                twigs.descend(0, (factor, leaves))
                for leaf in range(1, LEAVES):
                    last, more = LAST_LEVEL_IN[leaf], TERMS_IN[leaf]
                    total = leaves[(leaf & (leaf - 1)) * LEAF + LOG_PRIOR] + entry[last]
                    total = with_column(total, leaves[leaf * LEAF + ROW + last], rules.dilution)
                    if path[NEEDS, last] & ~(chosen | leaf << 1):
                        total = -np.inf
                    elif columns + more > least_room:
                        total = _within_caps(total, rules, lane, slot + more, columns + more)
                    leaves[leaf * LEAF + LOG_PRIOR] = total
            else:
                residual = factor[0]
                for i in range(1, high + 1):
                    row = factor + factor_row(i)
                    residual += row[i] * row[0] * row[0]
                leaves[RESIDUAL] = residual
            weigh(prior, work, picker, first, LEAVES if twig else 1, slot, columns, chosen)
            if twig:
                twigs.ascend(
                    0,
                    (
                        leaves,
                        tallies + slot * TALLIES,
                        lane + DOUBT,
                        _push(work, stride, slot, 1),
                        _push(work, stride, slot + 1, TWIG_LEVELS + 1),
                        _push(work, stride, slot + 2, TWIG_LEVELS + 1),
                        _push(work, stride, slot + 3, TWIG_LEVELS + 1),
                        _push(work, stride, slot + 4, TWIG_LEVELS + 1),
                    ),
                )
            else:
                record = _push(work, stride, slot, 1)
                for field in range(record_row(1)):
                    record[field] = leaves[field]
            found = (2 * LEAVES - 1 if twig else 1) << slot
            level += 1


@inner_kernel(forceinline=True)
def _push(work: Workspace, stride: int, slot: int, extent: int) -> LaneArray:
    top = factor_row(slot) + work.depths[slot]
    work.extents[top] = extent
    work.depths[slot] += 1
    return lanes_of(work.records) + top * stride
