"""Each model's posterior mode and Laplace's approximation there.

A fit starts where the last one ended. The last curvature, bordered by any new columns, predicts
the new mode and serves for the first steps, so a neighbouring model forms its Hessian once.
"""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.glm.likelihood import (
    DISPERSION,
    INTERCEPT,
    NEGATIVE_BINOMIAL,
    RESIDUAL,
    SKEW,
    SPARE,
    Data,
    Work,
    add_curvature,
    log_likelihood,
    project,
)
from bmsbridge.jit import inner_kernel, kernel
from bmsbridge.lanes import WIDTH, Lanes, lanes_of, zeros

# Entries of `Solver.counts`, and rows of `Solver.vectors`.
_LINEAR, _ACTIVE = range(2)
_STEP, _SAVED, _TILT, _SHIFT = range(4)
# The first-order skew overshoots where a row's log odds have a variance of about this size.
_LARGE_VARIANCE = 25.0
_PLACES = np.arange(float(WIDTH))


class Prior(NamedTuple):
    precision: Floats  # (p + 3, p + 3), zero but for the columns
    proper: bool  # if not, the likelihood is maximised
    # The last two parameters have logistic priors, raised to a power. A small one keeps a
    # maximum off the limit of no variance.
    power: float
    centre: Floats  # (p + 3,)
    start: Floats  # (p + 3,): a point from which any model can be reached


class Solver(NamedTuple):
    """What one thread needs to fit models."""

    data: Data
    prior: Prior
    skewed: bool
    tolerance: float  # of twice the rise that Newton's next step would give
    work: Work
    counts: Integers  # zeros while there is no fit to start from
    # These two have rows of whole blocks.
    swept: Floats  # minus the inverse precision, in the order of `Work.active`
    vectors: Floats
    outcome: Floats  # the last fit's log posterior, and half its curvature's log determinant


@inner_kernel
def sweep(matrix: Floats, count: int) -> float:
    """Turn the leading block into minus its inverse; return half its log determinant.

    Away from the mode a variance's log can be convex. Its pivot then changes sign, and the result
    is NaN.
    """
    rows, stride, product, logs = lanes_of(matrix), matrix.shape[1] // WIDTH, 1.0, 0.0
    places = lanes_of(_PLACES)[0]
    for j in range(count):
        pivot = matrix[j, j]
        if not pivot > 0:
            logs, pivot = np.nan, 1e-12 - pivot
        product *= pivot
        if j % 16 == 15:
            logs, product = logs + math.log(product), 1.0
        own, blocks = j // WIDTH, (count + WIDTH - 1) // WIDTH
        for turn in range(own + 1, own + 1 + blocks):  # the pivot's block goes last
            block = turn - blocks if turn >= blocks else turn
            distance = places + (block * WIDTH - j)
            at_pivot = distance * distance < 0.5
            scaled = np.where(at_pivot, -1.0, rows[j * stride + block]) * (1 / pivot)
            for i in range(count):
                kept = np.where(at_pivot, 0.0, rows[i * stride + block])
                rows[i * stride + block] = kept - matrix[i, j] * scaled
            rows[j * stride + block] = scaled
    return (logs + math.log(product)) / 2


@inner_kernel(forceinline=True)
def _invert(solver: Solver, count: int, with_data: float) -> float:
    """Sweep the posterior's precision, or with none of the data, the prior's."""
    work, prior, swept = solver.work, solver.prior, solver.swept
    for i in range(count):
        own = work.active[i]
        for block in range((count + WIDTH - 1) // WIDTH):
            lanes_of(swept[i])[block] = zeros()
        for j in range(i + 1):
            entry = prior.precision[own, work.active[j]]
            swept[i, j] = swept[j, i] = entry + with_data * work.curvature[own, work.active[j]]
        if own > len(work.active) + INTERCEPT:
            swept[i, i] += prior.power / (1 + math.cosh(work.point[own] - prior.centre[own]))
    return sweep(swept, count)


@inner_kernel(forceinline=True)
def _solve(solver: Solver, count: int, row: int) -> float:
    """Set this row of the vectors to the inverse times `_TILT`. Return the quadratic form."""
    active, vectors, form = solver.work.active, solver.vectors, 0.0
    for block in range((count + WIDTH - 1) // WIDTH):
        total = zeros()
        for i in range(count):
            total -= vectors[_TILT, active[i]] * lanes_of(solver.swept[i])[block]
        lanes_of(vectors[row])[block] = total
    for i in range(count):
        form += vectors[_TILT, active[i]] * vectors[row, i]
    return form


@inner_kernel(forceinline=True)
def _log_prior(solver: Solver, linear: int, count: int) -> float:
    """Without the normal's constant. `_TILT` receives the log posterior's gradient."""
    prior, work, total = solver.prior, solver.work, 0.0
    for i in range(count):
        own, pull = work.active[i], 0.0
        if i < linear:
            for j in range(linear - 1):
                pull += prior.precision[own, work.active[j]] * work.point[work.active[j]]
            total -= pull * work.point[own] / 2
        else:
            distance = work.point[own] - prior.centre[own]
            pull = prior.power * math.tanh(distance / 2)
            total -= prior.power * math.log(2 + 2 * math.cosh(distance))
        solver.vectors[_TILT, own] = work.gradient[own] - pull
    return total


@inner_kernel
def _log_posterior(solver: Solver, linear: int, count: int, derive: bool) -> float:
    value = log_likelihood(solver.data, solver.work, linear, count, derive)
    return value + _log_prior(solver, linear, count)


@inner_kernel(forceinline=True)
def _activate(solver: Solver, present: Flags) -> tuple[int, int]:
    data, active, columns, count = solver.data, solver.work.active, len(present), 0
    for column in range(columns):
        active[count] = column
        count += present[column]
    linear = count + 1
    active[count], active[linear] = columns, columns + 1
    count = linear + (data.kind == NEGATIVE_BINOMIAL)
    active[count] = columns + 2
    return linear, count + (len(data.group_starts) > 1)


@inner_kernel
def _predict(solver: Solver, present: Flags) -> tuple[int, int]:
    """Move to the mode that the quadratic around the last fit gives this model."""
    work, known = solver.work, solver.vectors[_SAVED]
    active, point, curvature, columns = work.active, work.point, work.curvature, len(present)
    before = total = solver.counts[_LINEAR]
    for column in range(columns):
        known[column] = 0
    for i in range(before):
        known[active[i]] = 1
    for column in range(columns):
        if present[column] and not known[column]:
            active[total] = column
            total += 1
    for i in range(before, total):
        for other in range(len(point)):
            curvature[active[i], other] = curvature[other, active[i]] = 0.0
    if total > before:
        add_curvature(solver.data, work, before, total)
        project(solver.data, work, np.int64(RESIDUAL), total, work.gradient)
    linear, count = _activate(solver, present)
    for column in range(columns):
        if known[column] and not present[column]:
            for i in range(count):
                work.gradient[active[i]] += curvature[column, active[i]] * point[column]
            point[column] = 0.0
    # A new column's curvature lacks what the groups take from it, so it starts from zero.
    if total == before or len(solver.data.group_starts) == 1:
        _log_prior(solver, linear, count)
        _invert(solver, count, 1.0)
        _solve(solver, count, _STEP)
        for i in range(count):
            step = solver.vectors[_STEP, i]
            point[active[i]] += step if i < linear else min(max(step, -1.0), 1.0)
    for i in range(linear, count):  # far down, the likelihood is too flat to lead back
        point[active[i]] = max(point[active[i]], solver.prior.start[active[i]] - 7)
    return linear, count


@inner_kernel
def _climb(solver: Solver, linear: int, count: int, factored: bool) -> bool:
    """Newton's method, with halved steps where it would fall. Return whether it converged."""
    data, work, vectors = solver.data, solver.work, solver.vectors
    active, point, step, saved = work.active, work.point, vectors[_STEP], vectors[_SAVED]
    grouped, tolerance = len(data.group_starts) > 1, solver.tolerance
    value, last = _log_posterior(solver, linear, count, np.bool_(True)), 20.0
    for _ in range(200):
        if not value > -1e200:
            break
        gain = _solve(solver, count, _STEP) if factored and not grouped else 0.0
        if not tolerance < gain < 0.05 * last:
            for i in range(0 if grouped else linear):
                work.curvature[DISPERSION, active[i]] = 0.0
                for j in range(i + 1):
                    work.curvature[active[i], active[j]] = 0.0
            add_curvature(data, work, np.int64(0), linear)
            half_log, factored = _invert(solver, count, 1.0), True
            gain = _solve(solver, count, _STEP)
            if gain < tolerance * (1 + 1e-8 * abs(value)) and half_log == half_log:
                solver.outcome[0], solver.outcome[1] = value + gain / 2, half_log
                return True
        length, last, before = 1.0, gain, value
        for i in range(count):
            saved[i] = point[active[i]]
            if i >= linear:
                length = min(length, 1.5 / abs(step[i]))
        for _ in range(60):
            for i in range(count):
                point[active[i]] = saved[i] + length * step[i]
            value = _log_posterior(solver, linear, count, np.bool_(True))
            # Near the peak, the error of rounding or of quadrature can exceed the gain.
            if value > before - (0.01 if gain < 0.01 else 0.0):
                break
            length, last = length / 2, 0.0
    return False


@inner_kernel
def fit_model(solver: Solver, present: Flags) -> bool:
    """Move to this model's peak and fill in `Solver.outcome`. Return whether that succeeded."""
    found, work = False, solver.work
    if solver.counts[_LINEAR]:
        linear, count = _predict(solver, present)
        found = _climb(solver, linear, count, np.bool_(True))
    if not found:
        linear, count = _activate(solver, present)
        for parameter in range(len(work.point)):
            work.point[parameter] = solver.prior.start[parameter]
        for group in range(work.by_group.shape[1]):
            work.by_group[0, group] = 0.0
        found = _climb(solver, linear, count, np.bool_(False))
    solver.counts[_LINEAR], solver.counts[_ACTIVE] = linear * found, count
    return found


@inner_kernel(forceinline=True)
def damped_skew(skew: Lanes, half_variance: Lanes) -> Lanes:
    """A row's pull on the mean, from half the variance of its predictor."""
    return skew * half_variance / (-1.0 - (2 / _LARGE_VARIANCE) * half_variance)


@inner_kernel
def summarise(solver: Solver, mean: Floats, variance: Floats, packed: Floats) -> None:
    """The last fit's moments, and unless ``packed`` is empty, its covariance's lower triangle.

    If `Solver.skewed`, the mean is the mode moved by the first-order effect of the skew.
    """
    data, work, swept = solver.data, solver.work, solver.swept
    linear, count, active = solver.counts[_LINEAR], solver.counts[_ACTIVE], work.active
    for i in range(count):
        mean[active[i]] = work.point[active[i]] + solver.vectors[_STEP, i]
        variance[active[i]] = -swept[i, i]
        for j in range(i + 1 if len(packed) else 0):
            packed[i * (i + 1) // 2 + j] = -swept[i, j]
    if not solver.skewed:
        return
    blocks, by_row = len(data.y) // WIDTH, lanes_of(work.by_row)
    for block in range(0, blocks, 2):  # two at once hide each addition's delay
        x, gap = lanes_of(data.x) + block, min(1, blocks - 1 - block)
        halves = zeros(), zeros()  # of the predictors' variances
        for i in range(linear):
            own = x + active[i] * blocks
            first, second = 0.5 * swept[i, i] * own[0], 0.5 * swept[i, i] * own[gap]
            for j in range(i):
                other = x + active[j] * blocks
                first, second = first + swept[i, j] * other[0], second + swept[i, j] * other[gap]
            halves = halves[0] - first * own[0], halves[1] - second * own[gap]
        for at, half in (block, halves[0]), (block + gap, halves[1]):
            by_row[SPARE * blocks + at] = damped_skew(by_row[SKEW * blocks + at], half)
    project(data, work, np.int64(SPARE), linear, solver.vectors[_TILT])
    _solve(solver, linear, _SHIFT)
    for i in range(linear):
        mean[active[i]] += solver.vectors[_SHIFT, i]


@inner_kernel
def _weigh_model(
    solver: Solver, present: Flags, mean: Floats, variance: Floats, packed: Floats
) -> tuple[float, float]:
    """Fit and `summarise` a model. Return its peak's height and width, or NaN if that fails.

    Their sum is the log marginal likelihood.
    """
    if not fit_model(solver, present):
        return np.nan, np.nan
    summarise(solver, mean, variance, packed)
    linear, count = solver.counts[_LINEAR], solver.counts[_ACTIVE]
    if solver.prior.proper:
        return solver.outcome[0], _invert(solver, linear - 1, 0.0) - solver.outcome[1]
    return solver.outcome[0] - _log_prior(solver, linear, count), -solver.outcome[1]


@kernel(_nrt=False, no_cfunc_wrapper=False)
def fit_models(
    solver: Solver, present: Flags, order: Integers, results: Floats, moments: Floats,
    starts: Integers, packed: Floats,
) -> None:  # fmt: skip
    """Fit the models in this ``order``.

    ``results`` receives the (2, models) heights and widths, and ``moments`` the (2, models, p + 3)
    means and variances. A model's covariance goes to ``packed`` between two ``starts``.
    """
    for model in order:
        own = moments[0, model], moments[1, model], packed[starts[model] : starts[model + 1]]
        results[0, model], results[1, model] = _weigh_model(solver, present[model], *own)


@kernel(_nrt=False)
def log_posteriors(
    solver: Solver, present: Flags, points: Floats, values: Floats, derive: bool
) -> None:
    """Fill the (models, draws) ``values`` for ``points`` that hold each model's own parameters.

    With ``derive``, each point is replaced by the gradient there.
    """
    solver.counts[_LINEAR] = 0
    for model in range(len(present)):
        linear, count = _activate(solver, present[model])
        for draw in range(points.shape[1]):
            for i in range(count):
                solver.work.point[solver.work.active[i]] = points[model, draw, i]
            values[model, draw] = _log_posterior(solver, linear, count, derive)
            for i in range(count * derive):
                points[model, draw, i] = solver.vectors[_TILT, solver.work.active[i]]
