"""Every real root of a sum of exponentials, Σ c_s·exp(s·z), on an interval.

With x = expit(z) the sum is a positive multiple of a polynomial in the Bernstein basis. There,
sign changes among the coefficients bound the number of roots, so halving until at most one
change is left cannot miss a root.
"""

import math

import numpy as np

from bmsbridge.arrays import Floats
from bmsbridge.jit import VECTORISE, kernel

NEGLIGIBLE = 45.0  # log weights this far below the largest cannot change a double
DEPTH = 44
# A piece's terms vary by at most exp(±_REACH). With HEADROOM on top, products of two terms,
# divided by a binomial coefficient of up to 1,000 terms, stay within the range of a double.
_REACH = 100.0
HEADROOM = 1e75


@kernel
def _leader(log_weights: Floats, at: float) -> int:
    leader = 0
    for j in range(len(log_weights)):
        if log_weights[j] + j * at > log_weights[leader] + leader * at:
            leader = j
    return leader


@kernel
def pieces(log_weights: Floats, low: float, high: float) -> list[tuple[float, float, int, int]]:
    """Cut [low, high] so that Σ exp(log_weights[j] + j·λ) can leave log space on each piece.

    Returns, in order, each piece's centre and half-width and the first and last j that matter
    on it. The ends may be infinite: they are drawn in to where one term is all that is left.
    """
    least, most = np.inf, -np.inf
    for log_weight in log_weights:
        if log_weight > -np.inf:
            least, most = min(least, log_weight), max(most, log_weight)
    limit = most - least + NEGLIGIBLE
    pending = [(min(max(low, -limit), limit), min(max(high, -limit), limit))]
    done = []
    while pending:
        start, stop = pending.pop()
        first_leader, last_leader = _leader(log_weights, start), _leader(log_weights, stop)
        first, last = first_leader, last_leader
        for j in range(first_leader - 1, -1, -1):
            if (
                log_weights[j] - log_weights[first_leader] + (j - first_leader) * start
                > -NEGLIGIBLE
            ):
                first = j
        for j in range(last_leader + 1, len(log_weights)):
            if log_weights[j] - log_weights[last_leader] + (j - last_leader) * stop > -NEGLIGIBLE:
                last = j
        centre, half_width = (start + stop) / 2, (stop - start) / 2
        if (last - first) * half_width <= _REACH:
            done.append((centre, half_width, first, last))
        else:
            pending.append((centre, stop))
            pending.append((start, centre))
    return done


@kernel
def piece_weights(log_weights: Floats, centre: float, first: int, last: int) -> Floats:
    """The terms from ``first`` to ``last`` at λ = ``centre``, the largest being HEADROOM."""
    leader = _leader(log_weights, centre)
    weights = np.empty(last - first + 1)
    for j in range(first, last + 1):
        relative = log_weights[j] - log_weights[leader] + (j - leader) * centre
        weights[j - first] = HEADROOM * math.exp(relative)
    return weights


@kernel(fastmath=VECTORISE)
def _split(whole: Floats, left: Floats, count: int, odds: float) -> None:
    """De Casteljau's algorithm at the point with these odds. ``whole`` becomes the right part."""
    stay, move = 1 / (1 + odds), odds / (1 + odds)
    for level in range(count):
        left[level] = whole[0]
        for i in range(count - level - 1):
            whole[i] = stay * whole[i] + move * whole[i + 1]


@kernel
def _polish(coefficients: Floats, count: int, start: float, stop: float, rising: bool) -> float:
    """Newton's method on ln(positive terms / negative terms), kept inside the bracket."""
    z = (start + stop) / 2
    for _ in range(100):
        t = math.exp(z)
        plus = minus = plus_slope = minus_slope = 0.0
        for s in range(count - 1, -1, -1):
            plus_slope, minus_slope = plus_slope * t + plus, minus_slope * t + minus
            plus = plus * t + max(coefficients[s], 0.0)
            minus = minus * t + max(-coefficients[s], 0.0)
        if (plus > minus) == rising:
            stop = z
        else:
            start = z
        step = math.log(plus / minus) / (t * (plus_slope / plus - minus_slope / minus))
        if abs(step) < 1e-9 and start <= z - step <= stop:
            return z - step
        z = z - step if start < z - step < stop else (start + stop) / 2
        if stop - start < 1e-13:
            break
    return z


@kernel
def find_roots(
    coefficients: Floats, count: int, half_width: float, work: Floats, roots: Floats
) -> int:
    """Put the roots in (−half_width, half_width) into ``roots``; return how many there are.

    ``work`` is (DEPTH, count + 2) or wider, and ``roots`` holds 2·count. A cluster that
    rounding cannot separate is given as one point.
    """
    if count < 2 or half_width == 0:
        return 0
    inverse_binomial = 1.0
    for s in range(count):
        work[1, s] = coefficients[s] * inverse_binomial
        inverse_binomial *= (s + 1) / max(count - 1 - s, 1)
    _split(work[1], work[0], count, math.exp(half_width))
    _split(work[0], work[1], count, 1 / math.expm1(half_width))
    work[0, count], work[0, count + 1] = -half_width, half_width
    found, top = 0, 0
    while top >= 0 and found < 2 * count:
        start, stop = work[top, count], work[top, count + 1]
        changes, previous = 0, 0.0
        for s in range(count):
            if work[top, s] != 0:
                changes += previous != 0 and (work[top, s] > 0) != (previous > 0)
                previous = work[top, s]
        middle = (start + stop) / 2
        if changes > 1 and top < DEPTH - 1 and stop - start > 1e-10:
            _split(work[top], work[top + 1], count, math.cosh(stop / 2) / math.cosh(start / 2))
            work[top, count] = middle
            work[top + 1, count], work[top + 1, count + 1] = start, middle
            if work[top, 0] == 0:
                roots[found] = middle
                found += 1
            top += 1
            continue
        if changes:
            single = changes == 1
            roots[found] = (
                _polish(coefficients, count, start, stop, previous > 0) if single else middle
            )
            found += 1
        top -= 1
    return found
