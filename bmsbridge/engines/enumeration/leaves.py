"""Weigh the models at the leaves of the tree: a twig's, or a single one."""

import math

import numpy as np

from bmsbridge.arrays import Floats
from bmsbridge.engines.enumeration.algebra import FIRST, NOISE, SECOND, WEIGHT
from bmsbridge.engines.enumeration.picks import Picker, pick
from bmsbridge.engines.enumeration.twigs import ERROR_VARIANCE, LOG_PRIOR, LOG_WEIGHT, RESIDUAL
from bmsbridge.engines.enumeration.workspace import (
    COLUMNS,
    LEAF,
    MASS_TO_DRAW,
    PLAIN_LEVELS,
    TALLIES,
    Workspace,
)
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.g import LOCAL_EMPIRICAL_BAYES
from bmsbridge.families.gaussian.g_mixtures import COEFFICIENTS
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.jit import inner_kernel
from bmsbridge.lanes import WIDTH, LaneArray, lanes_of, polynomials_at

# Weights stop growing here, short of overflow. The shard is then run again on a larger scale.
LARGEST_EXPONENT = 300.0
TERMS_IN = np.array([leaf.bit_count() for leaf in range(2**PLAIN_LEVELS)])


@inner_kernel
def _read_tables(prior: Shrinkage, leaves: Floats, lane: LaneArray, count: int, more: int) -> None:
    table = prior.table
    most_columns, segments, integrals = len(table) - 1, table.shape[1], table.shape[2]
    for leaf in range(count):
        first = leaf * LEAF
        for i in range(WIDTH):
            segment, position = shrinkage.table_place(prior, leaves[first + RESIDUAL, i])
            leaves[first + FIRST, i], leaves[first + SECOND, i] = segment, position
    for leaf in range(count):
        fields = lanes_of(leaves) + leaf * LEAF
        columns = min(lane[COLUMNS] + (more + TERMS_IN[leaf]), most_columns)
        start = (columns * segments + fields[FIRST]) * (integrals * COEFFICIENTS)
        position = fields[SECOND]
        log_bayes_factor = polynomials_at(table, start, position)
        rest = polynomials_at(table, start + COEFFICIENTS, position)
        rest_square = polynomials_at(table, start + 2 * COEFFICIENTS, position)
        four = shrinkage.mixture_moments(prior, fields[RESIDUAL], rest, rest_square)
        fields[FIRST], fields[SECOND], fields[NOISE], fields[ERROR_VARIANCE] = four
        fields[LOG_WEIGHT] = log_bayes_factor


@inner_kernel(forceinline=True)
def _evaluate(prior: Shrinkage, leaves: LaneArray, lane: LaneArray, count: int, more: int) -> None:
    for leaf in range(count):
        fields = leaves + leaf * LEAF
        columns, residual = lane[COLUMNS] + (more + TERMS_IN[leaf]), fields[RESIDUAL]
        log_bayes_factor = shrinkage.fixed_g_log_bayes_factor(prior, columns, residual)
        four = shrinkage.fixed_g_moments(prior, columns, residual)
        fields[FIRST], fields[SECOND], fields[NOISE], fields[ERROR_VARIANCE] = four
        fields[LOG_WEIGHT] = log_bayes_factor


@inner_kernel(forceinline=True)
def weigh(
    prior: Shrinkage,
    work: Workspace,
    picker: Picker,
    first: int,
    count: int,
    slot: int,
    columns: int,
    chosen: int,
) -> None:
    """From its residual and log prior, make a record of each of the first ``count`` leaves."""
    leaves, lane = lanes_of(work.leaves), lanes_of(work.lane)
    if prior.kind > LOCAL_EMPIRICAL_BAYES:
        _read_tables(prior, work.leaves, lane, count, columns)
    else:
        _evaluate(prior, leaves, lane, count, columns)
    log_scale, tallies = lanes_of(work.log_scale), lanes_of(work.tallies)
    bar, rate = lanes_of(work.bar), lanes_of(work.rate)
    mass = lane[MASS_TO_DRAW]
    wanted = mass < 0.0
    for leaf in range(count):
        fields, own = leaves + leaf * LEAF, slot + TERMS_IN[leaf]
        log_weight = fields[LOG_WEIGHT] + fields[LOG_PRIOR]
        weight = math.exp(min(log_weight - log_scale[own], LARGEST_EXPONENT))
        fields[WEIGHT] = weight
        fields[NOISE] *= weight
        fields[FIRST] *= -weight
        fields[SECOND] *= weight
        tallies[own * TALLIES] += weight * fields[ERROR_VARIANCE]
        mass -= weight * rate[own]
        wanted = wanted | (log_weight > bar[own])
    if not np.any(wanted | (mass < 0.0)):
        lane[MASS_TO_DRAW] = mass
        return
    for leaf in range(count):
        fields, own = leaves + leaf * LEAF, slot + TERMS_IN[leaf]
        fields[LOG_WEIGHT] += fields[LOG_PRIOR]
        lane[MASS_TO_DRAW] -= fields[WEIGHT] * rate[own]
        if np.any((lane[MASS_TO_DRAW] < 0.0) | (fields[LOG_WEIGHT] > bar[own])):
            log_weights, suffix = work.leaves[leaf * LEAF + LOG_WEIGHT], chosen | leaf << 1
            pick(picker, work.lane, log_weights, work.bar, work.rate, first, own, suffix)
