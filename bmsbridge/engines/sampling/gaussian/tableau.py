"""The sweep operator: a neighbouring model's weight in O(1), and a move to it in O(p²).

Sweeps lose digits when a diagonal entry falls far below what it has been. The loss is tracked,
and the tableau is rebuilt from the QR factor before it can reach the weights.
"""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.least_squares import reflect, solve_model, unpack_model
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH
from bmsbridge.jit import APART, COMPACT, inner_kernel
from bmsbridge.lanes import WIDTH, aligned, lanes_of

# A model's columns, its residual and its log determinant: minus infinity if it is singular.
type Fitted = tuple[int, float, float]

_DELAY = 4  # sweeps that share one pass through the matrix, whose memory traffic is the cost
_ROUNDING = 2.0**-52
_ALLOWED_ERROR = 1e-4  # in a log weight, by a pessimistic count
# Near the limit, whether a model counts as singular depends on the order of its columns, so
# `solve_model` decides. These mark the two sides of that doubt.
_SINGULAR_PIVOT = 1e-6 * SINGULAR_LENGTH**2
_SAFE_INFLATION = 1e-4 / SINGULAR_LENGTH**2


_NOW = np.dtype(
    [
        ("columns", np.int64),
        ("waiting", np.int64),  # sweeps that `swept` lacks, except in its last row
        ("log_determinant", np.float64),
        ("drift", np.float64),  # relative rounding error since the last rebuild; 0 before the first
        ("inflation", np.float64),  # the largest diagonal entry of the inverse Gram matrix, or 1
    ],
    align=True,
)


class Tableau(NamedTuple):
    """One model of a `Problem`, ready to be compared with its neighbours."""

    prior: Shrinkage
    factor: Floats
    depth: int  # rows of the factor that are not zero
    starts: Integers
    dilution: float
    residual_floor: float  # a residual far below this no longer changes the Bayes factor
    now: np.ndarray  # a single `_NOW` record
    work: Floats
    present: Flags  # (p,)
    swept: Floats  # the Gram matrix of [X, y], swept on the present columns, below its diagonal
    diagonal: Floats  # (p + 1,), of the same
    vectors: Floats  # a waiting sweep takes a row of these times a row of `shares` from `swept`
    shares: Floats
    peak: Floats  # (p + 1,): the largest that each diagonal entry has been
    entering: Floats  # (2, p): slopes and inverse Gram diagonal, from `fit_entering`
    order: Integers
    single: Integers  # (1,): a move of one term
    scratch: Floats


def new_tableau(problem: Problem, work: Floats) -> Tableau:
    """At the model with no free terms. The first `move` builds it."""
    space, prior = problem.space, problem.shrinkage
    side = space.n_columns + 1
    padded = -(-side // WIDTH) * WIDTH
    return Tableau(
        prior,
        np.ascontiguousarray(space.factor),
        int(np.flatnonzero(space.factor.any(axis=1)).max(initial=0)) + 1,
        np.array(space.term_starts, dtype=np.int64),
        float(space.dilution),
        1 / (1 + prior.value) if prior.kind == CONSTANT else prior.least_residual,
        np.array([(space.n_always, 0, 0, 0, 0)], _NOW),
        work,
        np.arange(side - 1) < space.n_always,
        aligned(side, padded),
        aligned(padded),
        aligned(_DELAY, padded),
        aligned(_DELAY, padded),
        np.zeros(side),
        np.zeros((2, side)),
        np.zeros(side, dtype=np.int64),
        np.zeros(1, dtype=np.int64),
        np.empty((side, side)),
    )


@inner_kernel(hints=COMPACT + APART)
def rebuild(sweep: Tableau) -> None:
    """Compute the tableau afresh by Householder steps, which do not square the condition."""
    work, order, present, depth = sweep.scratch, sweep.order, sweep.present, sweep.depth
    side, now = len(work), sweep.now[0]
    count, back = 0, side
    for column in range(side):
        if column < side - 1 and present[column]:
            order[count] = column
            count += 1
        else:
            back -= 1
            order[back] = column
    for i in range(side):
        for row in range(depth):
            work[i, row] = sweep.factor[row, order[i]]
    now.log_determinant = 0.0
    for i in range(count):
        now.log_determinant += math.log(reflect(work, i, depth, side))
    # With the triangle replaced by its inverse, each entry of the tableau is one dot product.
    for i in range(count):
        for row in range(i):
            work[i, row] = 0.0
        work[i, i] = 1 / work[i, i]
        for later in range(i + 1, count):
            work[i, later] = -_dot(work[i, i:later], work[later, i:later]) / work[later, later]
    for i in range(side):
        first, end = (i, count) if i < count else (count, depth)
        for j in range(i, side):
            entry = _dot(work[i, first:end], work[j, first:end])
            row, column = max(order[i], order[j]), min(order[i], order[j])
            sweep.swept[row, column] = -entry if j < count else entry
        sweep.diagonal[order[i]] = sweep.swept[order[i], order[i]]
        sweep.peak[order[i]] = abs(sweep.diagonal[order[i]])
    now.drift, now.inflation, now.waiting = _ROUNDING, 1.0, 0
    for i in range(count):
        now.inflation = max(now.inflation, sweep.peak[order[i]])
    sweep.work[0] += side * side * (8 + 0.2 * depth) + 0.5 * count * side * depth


@inner_kernel(forceinline=True)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inner_kernel(forceinline=True)
def _entry(sweep: Tableau, i: int, j: int) -> float:
    if i == j:
        return sweep.diagonal[i]
    entry = sweep.swept[max(i, j), min(i, j)]
    for earlier in range(sweep.now[0].waiting):
        entry -= sweep.shares[earlier, i] * sweep.vectors[earlier, j]
    return entry


@inner_kernel(forceinline=True)
def _catch_up(sweep: Tableau) -> None:
    shares, vectors, blocks = sweep.shares, lanes_of(sweep.vectors), len(sweep.diagonal) // WIDTH
    for block in range(blocks):
        a, b = vectors[block], vectors[blocks + block]
        c, d = vectors[2 * blocks + block], vectors[3 * blocks + block]
        for i in range(block * WIDTH, len(sweep.present)):
            row = lanes_of(sweep.swept) + i * blocks
            row[block] -= shares[0, i] * a + shares[1, i] * b + shares[2, i] * c + shares[3, i] * d
    sweep.now[0].waiting = 0


@inner_kernel(forceinline=True)
def _sweep(sweep: Tableau, column: int, inverse: float) -> None:
    """The diagonal, the last row and the column change now. The rest waits."""
    tableau, now, last = sweep.swept, sweep.now[0], len(sweep.present)
    vector, share = sweep.vectors[now.waiting], sweep.shares[now.waiting]
    blocks, own = range(len(vector) // WIDTH), lanes_of(vector)
    for i in range(last + 1):
        vector[i] = tableau[max(i, column), min(i, column)]
    for earlier in range(now.waiting):
        for block in blocks:
            own[block] -= sweep.shares[earlier, column] * lanes_of(sweep.vectors[earlier])[block]
        sweep.shares[earlier, column] = sweep.vectors[earlier, column] = 0.0
    vector[column] = 0.0
    for block in blocks:
        lanes_of(share)[block] = scaled = own[block] * inverse
        lanes_of(sweep.diagonal)[block] -= scaled * own[block]
        lanes_of(tableau[last])[block] -= scaled * vector[last]
    for i in range(last + 1):
        tableau[max(i, column), min(i, column)] = vector[i] * abs(inverse)
    sweep.diagonal[column], vector[last], share[last] = -inverse, 0.0, 0.0
    now.waiting += 1
    if now.waiting == _DELAY:
        _catch_up(sweep)


@inner_kernel(hints=COMPACT + APART)
def _pivot(sweep: Tableau, column: int) -> bool:
    """Take ``column`` in or out. Return whether the tableau is still accurate."""
    diagonal, peak, now, side = sweep.diagonal, sweep.peak, sweep.now[0], len(sweep.swept)
    pivot = diagonal[column]
    _sweep(sweep, column, 1 / pivot)
    now.drift += _ROUNDING * peak[column] / abs(pivot)
    peak[column] = 0.0
    if sweep.dilution != 0:
        now.log_determinant += math.log(abs(pivot))
    sweep.work[0] += side * (6 + 0.07 * side)
    margin = now.drift / _ALLOWED_ERROR
    accurate, inflation = True, 1.0
    for i in range(side):
        inflation = max(inflation, -diagonal[i])
        entry = abs(diagonal[i])
        peak[i] = max(peak[i], entry)
        if i == side - 1:
            entry = (entry + sweep.residual_floor) / sweep.prior.dof
        accurate &= (margin * peak[i] <= entry) | (peak[i] < _SINGULAR_PIVOT)
    now.inflation = inflation
    return accurate


@inner_kernel(hints=COMPACT)
def move(sweep: Tableau, terms: Integers) -> Fitted:
    """Add or drop each of ``terms`` in turn, which must not make the model singular."""
    now, last = sweep.now[0], len(sweep.present)
    accurate = now.drift > 0
    for term in terms:
        for column in range(sweep.starts[term], sweep.starts[term + 1]):
            accurate = accurate and _pivot(sweep, column)
            now.columns += -1 if sweep.present[column] else 1
            sweep.present[column] = not sweep.present[column]
    if not accurate:
        rebuild(sweep)
    return now.columns, sweep.diagonal[last], now.log_determinant


@inner_kernel(forceinline=True)
def fit_flipped(sweep: Tableau, term: int) -> Fitted:
    """The fit with ``term`` added or dropped."""
    now, last, column = sweep.now[0], len(sweep.present), sweep.starts[term]
    pivot, adding = sweep.diagonal[column], not sweep.present[column]
    if adding and pivot < _SINGULAR_PIVOT:
        return 0, 1.0, -np.inf
    if sweep.starts[term + 1] > column + 1 or (adding and now.inflation >= _SAFE_INFLATION * pivot):
        return _fit_flipped_slowly(sweep, term)
    residual = sweep.diagonal[last] - sweep.swept[last, column] ** 2 / pivot
    log_determinant = now.log_determinant + math.log(abs(pivot)) if sweep.dilution else 0.0
    return now.columns + 2 * adding - 1, residual, log_determinant


@inner_kernel(hints=COMPACT + APART)
def _fit_flipped_slowly(sweep: Tableau, term: int) -> Fitted:
    sweep.single[0] = term
    return fit_moved(sweep, sweep.single)


@inner_kernel(hints=COMPACT)
def fit_moved(sweep: Tableau, terms: Integers) -> Fitted:
    """The fit with all of ``terms`` flipped. Those to drop must come first."""
    block, order, now = sweep.scratch, sweep.order, sweep.now[0]
    count, columns, last = 0, now.columns, len(sweep.present)
    for term in terms:
        for column in range(sweep.starts[term], sweep.starts[term + 1]):
            order[count] = column
            count += 1
            columns += -1 if sweep.present[column] else 1
    order[count] = last
    for i in range(count + 1):
        for j in range(i + 1):
            block[i, j] = _entry(sweep, order[i], order[j])
    sweep.work[0] += 20 + count**3 / 3
    margin = now.drift / _ALLOWED_ERROR
    log_determinant, highest, accurate = now.log_determinant, sweep.peak[last], True
    for i in range(count):
        pivot = abs(block[i, i])
        accurate &= pivot > max(margin * sweep.peak[order[i]], now.inflation / _SAFE_INFLATION)
        margin += _ROUNDING / _ALLOWED_ERROR * sweep.peak[order[i]] / pivot
        if sweep.dilution != 0:
            log_determinant += math.log(pivot)
        for later in range(i + 1, count + 1):
            share = block[later, i] / block[i, i]
            for j in range(i + 1, later + 1):
                block[later, j] -= share * block[j, i]
            if later < count:
                accurate &= abs(block[later, later]) > margin * abs(share * block[later, i])
        highest = max(highest, block[count, count])
    residual = block[count, count]
    if accurate and margin * highest * sweep.prior.dof <= residual + sweep.residual_floor:
        return columns, residual, log_determinant
    _toggle(sweep, terms)
    _, residual, log_determinant = solve_model(sweep.factor, sweep.present, order, block)
    _toggle(sweep, terms)
    sweep.work[0] += (now.columns + count) * last * (2 + 0.3 * now.columns)
    return columns, residual, log_determinant


@inner_kernel(forceinline=True)
def fit_entering(sweep: Tableau, term: int) -> float:
    """Fill ``sweep.entering`` for the columns of a term that can be added; return the residual."""
    column, last = sweep.starts[term], len(sweep.present)
    if sweep.starts[term + 1] > column + 1:
        return _fit_entering_group(sweep, term)
    inverse, product = 1 / sweep.diagonal[column], sweep.swept[last, column]
    sweep.entering[0, column], sweep.entering[1, column] = product * inverse, inverse
    return sweep.diagonal[last] - product**2 * inverse


@inner_kernel(hints=COMPACT + APART)
def _fit_entering_group(sweep: Tableau, term: int) -> float:
    """Gauss-Jordan on the group's block, or a full fit where its columns are too alike for that."""
    block, tableau, entering = sweep.scratch, sweep.swept, sweep.entering
    start, last = sweep.starts[term], len(sweep.present)
    width = sweep.starts[term + 1] - start
    for i in range(width):
        for j in range(i + 1):
            block[i, j] = block[j, i] = _entry(sweep, start + i, start + j)
        block[width, i] = block[i, width] = tableau[last, start + i]
    block[width, width] = sweep.diagonal[last]
    sweep.work[0] += 20 + width**3
    for i in range(width):
        if not block[i, i] > sweep.now[0].drift / _ALLOWED_ERROR * sweep.peak[start + i]:
            return _refit_entering(sweep, term)
        inverse = 1 / block[i, i]
        for row in range(width + 1):
            if row != i:
                share = block[row, i] * inverse
                block[row, i] = 0.0
                for j in range(width + 1):
                    block[row, j] -= share * (block[i, j] if j != i else 1.0)
        block[i, i] = 1.0
        for j in range(width + 1):
            block[i, j] *= inverse
    for i in range(width):
        entering[0, start + i], entering[1, start + i] = block[i, width], block[i, i]
    return block[width, width]


@inner_kernel(hints=COMPACT)
def _refit_entering(sweep: Tableau, term: int) -> float:
    work, order, entering = sweep.scratch, sweep.order, sweep.entering
    sweep.single[0] = term
    _toggle(sweep, sweep.single)
    count, residual, _ = solve_model(sweep.factor, sweep.present, order, work)
    _toggle(sweep, sweep.single)
    unpack_model(count, order, work, entering[0], entering[1])
    return residual


@inner_kernel(hints=COMPACT)
def _toggle(sweep: Tableau, terms: Integers) -> None:
    for term in terms:
        for column in range(sweep.starts[term], sweep.starts[term + 1]):
            sweep.present[column] = not sweep.present[column]
