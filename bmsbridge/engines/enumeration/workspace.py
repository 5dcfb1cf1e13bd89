"""The kernels' inputs and scratch memory."""

import itertools
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian.space import GaussianSpace
from bmsbridge.lanes import WIDTH, aligned

# Rows of `Workspace.lane`.
SIZE, COLUMNS, DOUBT, MASS_TO_DRAW = range(4)
MOST_SUFFIX_TERMS, TWIG_LEVELS, PLAIN_LEVELS = 16, 4, 5
LEAVES = 2**TWIG_LEVELS
# The rows that each leaf has in `Workspace.leaves`, and each slot in `Workspace.tallies`.
LEAF, TALLIES = 9 + TWIG_LEVELS, MOST_SUFFIX_TERMS + 1


class Rules(NamedTuple):
    """What the kernels need of a `GaussianSpace`, with two numbers for each size."""

    rows: Floats  # of the factor, without those that are zero
    term_starts: Integers
    requires: Flags
    term_log_weights: Floats
    max_size: int
    max_columns: int
    dilution: float
    plain: bool  # whether the last terms can go by `plain.sum_subtree`
    log_scale: Floats  # weights are summed in this unit
    cutoff: Floats  # a model with a larger residual is negligible, at this size and above


class Workspace(NamedTuple):
    """Each float array has a column for each lane.

    A *level* counts the undecided terms, and a *slot* the included terms of the suffix.
    """

    lane: Floats
    leaves: Floats  # of a twig
    plain: Floats  # of a plain subtree
    log_prior: Floats  # by level, of the path so far
    entry: Floats  # by level: what including the term adds to the log prior
    log_scale: Floats  # by slot
    cutoff: Floats  # by slot
    bar: Floats  # by slot: the log weight needed to join the best models
    heights: Floats  # by slot: at most the same bar, as a weight
    rate: Floats  # by slot: draws for each unit of weight
    tallies: Floats  # by slot, then level: the weight with that term in. Level 0 has E[σ²].
    spare: Floats  # a row of a factor
    factors: Floats  # one for each level; the top one goes on to hold the prefix
    records: Floats  # a stack for each slot
    inverse: Floats  # of the prefix's Gram matrix
    wholes: Floats  # by slot: records that include the prefix
    columns: Integers  # (lanes, indices): the column at each index of the top factor
    path: Integers  # (4, levels)
    extents: Integers  # of each record
    depths: Integers  # of each slot's stack


def largest_size(space: GaussianSpace) -> int:
    return min(space.max_size, space.max_columns - space.n_always)


def rules_of(space: GaussianSpace, plain: bool, log_scale: Floats, cutoff: Floats) -> Rules:
    return Rules(
        space.factor[space.factor.any(axis=1)],
        np.array(space.term_starts, dtype=np.int64),
        np.array(space.requires, order="C"),
        np.array(space.term_log_weights, dtype=float),
        int(largest_size(space)),
        int(space.max_columns),
        float(space.dilution),
        plain,
        log_scale,
        cutoff,
    )


def lane_rows(space: GaussianSpace, suffix: int) -> list[int]:
    """The length of each float array in the workspace."""
    slots = suffix + 1
    low = space.n_columns - int(space.term_starts[space.n_terms - suffix]) + 1
    widest = max(space.term_widths.tolist(), default=0)
    prefix = min(space.max_columns, space.n_always + space.max_size * widest)
    full = min(low + prefix, space.n_columns + 1)
    factor, whole_factor = low * (low + 1) // 2, full * (full + 1) // 2
    return [
        MASS_TO_DRAW + 1,
        LEAVES * LEAF,
        6 + 3 * (PLAIN_LEVELS + 1) + 2**PLAIN_LEVELS,
        *[slots] * 7,
        slots * TALLIES,
        full,
        suffix * factor + whole_factor,
        slots * (slots + 1) // 2 * (2 + low + factor),
        whole_factor,
        slots * (2 + full + whole_factor),
    ]


def allocate(space: GaussianSpace, suffix: int) -> Workspace:
    ends = [0, *itertools.accumulate(lane_rows(space, suffix))]
    rows = aligned(ends[-1], WIDTH)
    slots = suffix + 1
    return Workspace._make(
        [rows[start:end] for start, end in itertools.pairwise(ends)]
        + [
            np.empty(shape, np.int64)
            for shape in [(WIDTH, space.n_columns + 1), (4, slots), slots * slots, slots]
        ]
    )
