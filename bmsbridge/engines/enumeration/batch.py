"""Sum over all models that start with given prefixes, a batch of `WIDTH` prefixes at a time."""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.enumeration.algebra import (
    NOISE,
    RIDGE,
    WEIGHT,
    absorb,
    factor_row,
    pad,
    record_row,
    write_row,
)
from bmsbridge.engines.enumeration.picks import Picker, uniform
from bmsbridge.engines.enumeration.tree import NEEDS, walk, with_column
from bmsbridge.engines.enumeration.workspace import (
    COLUMNS,
    DOUBT,
    MASS_TO_DRAW,
    SIZE,
    TALLIES,
    Rules,
    Workspace,
)
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.jit import inner_kernel, kernel
from bmsbridge.lanes import WIDTH, LaneArray, lanes_of, zeros


class Sums(NamedTuple):
    """Weighted sums over the models of each size, which is the first axis."""

    weight: Floats
    error_variance: Floats
    inclusion: Floats  # (sizes, p): a term's is at its first column
    mean: Floats  # (sizes, p): under a constant g, −s times the sum of the means
    cross: Floats  # (sizes, p, p): the upper triangle; or (sizes, p, 1), the diagonal alone


@inner_kernel
def _count(rules: Rules, work: Workspace, prefixes: Flags) -> tuple[int, int, int]:
    """Each lane's size and columns. Return the most columns, and the range of room for more."""
    starts, most_columns, least_room, most_room = rules.term_starts, 0, rules.max_size, 0
    for i in range(WIDTH):
        size, columns, log_prior = 0, 0, -np.inf
        if i < len(prefixes):
            columns, log_prior = starts[0], 0.0
            for term in range(len(starts) - 1):
                if prefixes[i, term]:
                    size += 1
                    columns += starts[term + 1] - starts[term]
                    log_prior += rules.term_log_weights[term]
            room = min(rules.max_size - size, rules.max_columns - columns)
            least_room, most_room = min(least_room, room), max(most_room, room)
        work.lane[SIZE, i], work.lane[COLUMNS, i], work.log_prior[0, i] = size, columns, log_prior
        most_columns = max(most_columns, columns)
    return most_columns, least_room, most_room


@inner_kernel
def _fill_lanes(
    rules: Rules, work: Workspace, picker: Picker, prefixes: Flags, levels: int, low: int
) -> None:
    starts, terms = rules.term_starts, len(rules.term_starts) - 1
    for i in range(WIDTH):
        for index in range(low):
            work.columns[i, index] = starts[terms] - index
        index = low
        # The prefix's columns, from the last back. Term −1 is the columns in every model.
        for term in range(terms - levels - 1, -2, -1) if i < len(prefixes) else range(0, 0, 1):
            if term < 0 or prefixes[i, term]:
                for column in range(
                    starts[term + 1] - 1, starts[term] - 1 if term >= 0 else -1, -1
                ):
                    work.columns[i, index] = column
                    index += 1
        work.lane[DOUBT, i] = 0.0
        for slot in range(levels + 1):
            size = min(int(work.lane[SIZE, i]) + slot, rules.max_size)
            work.log_scale[slot, i], work.cutoff[slot, i] = (
                rules.log_scale[size],
                rules.cutoff[size],
            )
            work.bar[slot, i] = -picker.best.limits[size]
            work.rate[slot, i] = picker.draws.limits[size]
    for level in range(1, levels + 1):
        term = terms - level
        lanes_of(work.entry)[level] = rules.term_log_weights[term]
        work.path[NEEDS, level] = 0
        for parent in range(term):
            if rules.requires[term, parent] and parent >= terms - levels:
                work.path[NEEDS, level] |= 1 << (terms - parent)
            elif rules.requires[term, parent]:
                for i in range(min(WIDTH, len(prefixes))):
                    if not prefixes[i, parent]:
                        work.entry[level, i] = -np.inf
    for slot in range(levels + 1):
        work.depths[slot] = 0
        lanes_of(work.heights)[slot] = 0.0
    for entry in range((levels + 1) * TALLIES):
        lanes_of(work.tallies)[entry] = 0.0


@inner_kernel
def _factorise(
    rules: Rules, work: Workspace, factor: LaneArray, levels: int, low: int, full: int
) -> None:
    """Factor each lane's columns. A lane with a short prefix is padded with zero columns."""
    spare = lanes_of(work.spare)
    for index in range(full):
        for lower in range(index + 1):
            factor[factor_row(index) + lower] = RIDGE if lower == index else 0.0
    for row in range(len(rules.rows)):
        # The stored factor is triangular, so its later rows miss the earlier columns.
        count = 1
        for index in range(low):
            spare[index] = rules.rows[row, work.columns[0, index]]
            count = index + 1 if work.columns[0, index] >= row else count
        for index in range(low, full):
            spare[index] = 0.0
        for i in range(WIDTH):
            for index in range(low, low + int(work.lane[COLUMNS, i])):
                if work.columns[i, index] < row:
                    break
                work.spare[index, i] = rules.rows[row, work.columns[i, index]]
                count = max(count, index + 1)
        absorb(factor, factor, count, spare, zeros() + 1.0, spare)
    log_prior, columns = lanes_of(work.log_prior)[0], lanes_of(work.lane)[COLUMNS]
    for index in range(low, full):
        grown = with_column(log_prior, factor[factor_row(index) + index], rules.dilution)
        log_prior = np.where(columns > index - low, grown, log_prior)
    lanes_of(work.log_prior)[levels] = log_prior


@inner_kernel
def _solve_prefix(factor: LaneArray, inverse: LaneArray, low: int, full: int) -> None:
    """Rewrite the prefix's rows as slopes on the suffix alone, and invert its Gram matrix.

    Solving before squaring keeps the digits that a nearly singular prefix would otherwise lose.
    """
    for i in range(low, full):
        row, inverse_row = factor + factor_row(i), inverse + factor_row(i)
        for j in range(low, i):
            slope, other = row[j], factor + factor_row(j)
            for lower in range(j):
                row[lower] -= slope * other[lower]
        variance = 1.0 / row[i]
        row[i] = variance
        for j in range(low, i + 1):
            other = factor + factor_row(j)
            total = variance if j == i else -row[j] * other[j]
            for lower in range(low, j):
                total += row[lower] * other[lower] * factor[factor_row(lower) + lower]
            inverse_row[j] = total


@inner_kernel
def _add_prefix(
    work: Workspace, factor: LaneArray, slot: int, low: int, full: int, means: bool
) -> None:
    """Extend a slot's record to the prefix's columns."""
    lane, extent = lanes_of(work.lane), work.extents[factor_row(slot)]
    record = lanes_of(work.records) + factor_row(slot) * record_row(low)
    whole = lanes_of(work.wholes) + slot * record_row(full)
    for entry in range(record_row(extent)):
        whole[entry] = record[entry]
    pad(whole, extent, low)
    for i in range(low, full):
        row, inverse = whole + record_row(i), lanes_of(work.inverse) + factor_row(i)
        doubt = write_row(
            record, extent, factor + factor_row(i), inverse[i], row, i, record, False, means
        )
        lane[DOUBT] = max(lane[DOUBT], doubt)
        for j in range(low, i):
            total, slopes = record[NOISE] * inverse[j], factor + factor_row(j)
            for lower in range(extent):
                total -= slopes[lower] * row[1 + lower]
            row[1 + j] = total


@inner_kernel
def _collect(
    rules: Rules,
    work: Workspace,
    sums: Sums,
    slot: int,
    levels: int,
    low: int,
    full: int,
    means: bool,
) -> None:
    """Add a slot's record to the sums, for each lane that is in no doubt."""
    start = slot * record_row(full)
    for i in range(WIDTH):
        weight, size = work.wholes[start + WEIGHT, i], int(work.lane[SIZE, i]) + slot
        if weight == 0 or work.lane[DOUBT, i] > 0:
            continue
        sums.weight[size] += weight
        sums.error_variance[size] += work.tallies[slot * TALLIES, i]
        for level in range(1, levels + 1):
            column = rules.term_starts[-1 - level]
            sums.inclusion[size, column] += work.tallies[slot * TALLIES + level, i]
        for index in range(1, low + int(work.lane[COLUMNS, i])):
            column, row = work.columns[i, index], start + record_row(index)
            sums.inclusion[size, column] += weight if index >= low else 0.0
            sums.mean[size, column] += work.wholes[row if means else row + 1, i]
            cross = sums.cross[size, column]
            if len(cross) == 1:
                cross[0] += work.wholes[row + 1 + index, i]
                continue
            for lower in range(1, index + 1):
                other = np.uint64(work.columns[i, np.uint64(lower)])
                cross[other] += work.wholes[np.uint64(row + 1 + lower), i]


@kernel(_nrt=False)
def sum_models(
    rules: Rules,
    prior: Shrinkage,
    work: Workspace,
    picker: Picker,
    prefixes: Flags,
    suffix: int,
    sums: Sums,
    doubtful: Flags,
) -> None:
    """Add every choice of the last ``suffix`` terms, after each prefix, to ``sums``.

    A prefix whose moments lose digits is left out of the sums and marked ``doubtful``. Its
    weights are sound, so its models do reach the ``picker``.
    """
    means = prior.kind != CONSTANT
    for i in range(WIDTH):
        work.lane[MASS_TO_DRAW, i] = -math.log(uniform(picker.state))
    for first in range(0, len(prefixes), WIDTH):
        batch = prefixes[first : first + WIDTH]
        columns, least_room, most_room = _count(rules, work, batch)
        levels = suffix if most_room > 0 else 0
        low = rules.term_starts[-1] - rules.term_starts[-1 - levels] + 1
        full = low + columns
        factor = lanes_of(work.factors) + levels * factor_row(low)
        _fill_lanes(rules, work, picker, batch, levels, low)
        _factorise(rules, work, factor, levels, low, full)
        walk(rules, prior, work, picker, first, levels, least_room, most_room)
        _solve_prefix(factor, lanes_of(work.inverse), low, full)
        for slot in range(levels + 1):
            if work.depths[slot]:
                _add_prefix(work, factor, slot, low, full, means)
        for slot in range(levels + 1):
            if work.depths[slot]:
                _collect(rules, work, sums, slot, levels, low, full, means)
        for i in range(len(batch)):
            doubtful[first + i] = work.lane[DOUBT, i] > 0
