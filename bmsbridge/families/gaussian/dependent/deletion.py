"""Leaving out one of several dependent rows. At each node that is a downdate of rank one too.

With P the errors' precision and M the table, the whitened Gram matrix loses the outer product of
(PM)ᵢ/√Pᵢᵢ, and the covariance's determinant gains the factor Pᵢᵢ.
"""

import functools

import numpy as np
lazy from scipy import sparse

from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.build import Regression
from bmsbridge.design.rows import Observations
from bmsbridge.families.gaussian.deletion import LEAST_LEFT, downdated, scaled_rows
from bmsbridge.families.gaussian.dependent.build import working_rows
from bmsbridge.families.gaussian.dependent.family import Dependent
from bmsbridge.families.gaussian.dependent.nodes import Node
from bmsbridge.families.gaussian.dependent.weighing import Weighing
from bmsbridge.families.shortcuts import Deletions, Shortcuts

_EDGE = -8.0  # a node with a lower log share is near the last that a model was fitted at


def shortcuts(family: Dependent) -> Shortcuts:
    seconds, slowdown = 5e-9 * float(family.space.model_count), 2 * len(family.nodes.usual)
    return Shortcuts(functools.partial(_deletions, family), seconds, slowdown, bias=1e-3)


def _deletions(family: Dependent, regression: Regression, included: Flags) -> Deletions:
    """A row that moves a model's mass to the edge of its nodes is in doubt."""
    own = regression.observations
    matrix = working_rows(regression, family.independent)(np.arange(len(own.matrix)))
    matrix *= np.sqrt(own.weights)[:, None]
    mean_weight = own.weights.mean()
    others = (own.weights.sum() - own.weights) / (len(matrix) - 1)
    weighing = Weighing(family.nodes, included)
    visits, total = weighing.visits, weighing.log_mass

    @functools.lru_cache(max(2**24 // matrix.size, 1))
    def at(node: Node) -> tuple[Floats, Floats]:
        lost, precision = _lost_rows(node, matrix, own)
        rest, along = node.without_baseline(lost)
        leverage = np.square(along).sum(axis=1)
        rows = scaled_rows(rest * family.space.factor.any(axis=0) / node.lengths, leverage)
        free, left = (np.maximum(1 - used, LEAST_LEFT) for used in (leverage, rows[:, -1] ** 2))
        change = np.log(precision * free) + (family.space.dof - 1) * np.log(left)
        # The prior on a group's variance is relative to the mean weight, which loses the row too.
        change += 4 * np.log((1 + node.variance * others) / (1 + node.variance * mean_weight))
        return rows, node.log_mass + np.log(node.lengths[-1]) - change / 2

    def without(part: slice) -> tuple[Floats, Floats]:
        mass, doubted = np.zeros((2, len(included), len(matrix[part])))
        scale = np.max([at(node)[1][part] - node.log_mass for node, *_ in visits], axis=0)
        for node, which, log_chance, _ in visits:
            rows, log_masses = at(node)
            logs, doubts = downdated(node.problem, included[which], rows[part])
            logs += log_masses[part] - scale
            logs -= total[which, None]
            doubts[log_chance < _EDGE] = 1.0
            share = np.exp(logs.clip(-700, 690, out=logs), out=logs)
            mass[which] += share
            doubted[which] += share * doubts
        return np.log(np.where((mass > 1e-290) & (mass < 1e290), mass, np.nan)), doubted / mass

    return without


def _lost_rows(node: Node, matrix: Floats, own: Observations) -> tuple[Floats, Floats]:
    """(PM)ᵢ/√Pᵢᵢ and Pᵢᵢ, for a weighted ``matrix`` whose first column is the intercept's."""
    count, groups = len(matrix), own.groups
    times = np.zeros(count) if own.times is None else own.times
    order, gaps = np.lexsort([times, groups]), np.zeros(count)
    gaps[1:] = np.diff(times[order]) * (np.diff(groups[order]) == 0)
    correlation, rest = node.persistence.across(gaps)
    whitener = sparse.csr_array(
        (
            np.append(np.ones(count), -correlation) / np.tile(np.sqrt(rest), 2),
            (np.tile(order, 2), np.append(order, np.roll(order, 1))),
        )
    )
    serial = whitener.T @ whitener
    weighted = serial @ matrix
    ones = weighted[:, 0]
    sums = (sparse.csr_array((ones, (groups, np.arange(count)))) @ matrix)[groups]
    pull = ones * node.variance / (1 + node.variance * sums[:, 0])
    precision = serial.diagonal() - pull * ones
    return (weighted - pull[:, None] * sums) / np.sqrt(precision)[:, None], precision
