"""How chains move: local steps, leaps between modes, jumps between known models, and climbs."""

import math

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.sampling.chain import Chain, Kernels, cached_for
from bmsbridge.engines.sampling.tally import (
    HITS,
    LEAPS,
    Guide,
    Tally,
    chance_of,
    note_if_best,
    record,
)
from bmsbridge.engines.sampling.walker import (
    Walker,
    make_move,
    move_to,
    uniform,
    weigh_flip,
    weigh_move,
)
from bmsbridge.jit import COMPACT, inner_kernel

_FLIPS, _PAIRS, _SWAPS, _LEAPS = 32, 8, 8, 4  # proposals for each draw
_MISFITS = 0.2  # the share of a leap's terms in which a model may differ from the nearer end
_LONG_LEAP = 32  # terms. Weighing takes their cube, so longer leaps are tried that much less often.
_LEAST_RISE = 1e-3  # above the rounding in a log weight, so that a climb ends


def compiled_for(kind: type) -> Kernels:
    """The kernels for one kind of `Chain`. Call this from the module that defines it."""
    return Kernels(*(cached_for(kind, job) for job in (run, visit)))


def run(
    chain: Chain,
    walker: Walker,
    guide: Guide,
    tally: Tally,
    size_log_weights: Floats,
    draws: int,
    allowance: float,
    given: Flags,
) -> int:
    """Make ``draws`` draws, or fewer once ``allowance`` of work is used. Return how many.

    Another sampler's models, if one is ``given`` for each draw, stand in for the local steps.
    """
    now, stop = walker.now[0], walker.work[0] + allowance
    for draw in range(draws):
        if len(given):
            move_to(chain, walker, given[draw])
            note_if_best(walker, tally)
        else:
            _step(chain, walker, guide, tally, size_log_weights)
        _leap(chain, walker, guide, tally, size_log_weights)
        known = guide.keys[_first_at_least(guide.keys, now.key)] == now.key
        if known:
            _jump(chain, walker, guide, size_log_weights)
        tally.sums[now.size, HITS] += known
        record(chain, walker, guide.size_log_weights, tally)
        if walker.work[0] >= stop:
            return draw + 1
    return draws


@inner_kernel(forceinline=True)
def _accepts(now: np.ndarray, gain: float) -> bool:
    return gain >= 0 or (gain > -np.inf and uniform(now) < math.exp(gain))


@inner_kernel(hints=COMPACT)
def _step(chain: Chain, walker: Walker, guide: Guide, tally: Tally, prior: Floats) -> None:
    """Propose single flips, then flips of correlated pairs, then swaps of any two terms."""
    now, move, terms = walker.now[0], walker.move, len(walker.included)
    flips = min(terms, _FLIPS)
    # Taking terms in turn beats picking at random. The restarts rule out cycles.
    if uniform(walker.now) * terms < 0.25 * flips:
        now.next_term = int(uniform(walker.now) * terms)
    for proposal in range(flips + (_PAIRS + _SWAPS if terms > 1 else 0)):
        if proposal < flips:
            count, move[0] = 1, now.next_term
            now.next_term = move[0] + 1 if move[0] + 1 < terms else 0
            log_weight = weigh_flip(chain, walker, move[0])
            size = now.size + 1 - 2 * walker.included[move[0]]
        else:
            if proposal < flips + _PAIRS:
                pair = int(uniform(walker.now) * len(guide.pairs))
                first, second = guide.pairs[pair, 0], guide.pairs[pair, 1]
            elif 0 < now.size < terms:
                first = walker.members[int(uniform(walker.now) * now.size)]
                second = walker.members[now.size + int(uniform(walker.now) * (terms - now.size))]
            else:
                break
            count = 2
            move[0], move[1] = (second, first) if walker.included[second] else (first, second)
            log_weight, size = weigh_move(chain, walker, move[:2])
        gain = log_weight - now.log_weight
        if gain > -np.inf and _accepts(walker.now, gain + prior[size] - prior[now.size]):
            make_move(chain, walker, move[:count])
            note_if_best(walker, tally)
    walker.work[0] += 35 * (flips + _PAIRS + _SWAPS)


@inner_kernel(hints=COMPACT)
def _leap(chain: Chain, walker: Walker, guide: Guide, tally: Tally, prior: Floats) -> None:
    """Propose to flip every term in which two local optima differ, which is its own reverse."""
    now, terms = walker.now[0], len(walker.included)
    tries = min(len(guide.leaps), _LEAPS)
    for _ in range(tries):
        tally.sums[now.size, LEAPS] += 1 / tries
        leap = guide.leaps[int(uniform(walker.now) * len(guide.leaps))]
        count = fitting = 0
        for term in range(terms):
            count += leap[term] != 0
            fitting += leap[term] == 2 * walker.included[term] - 1
        walker.work[0] += 10 + terms / 2
        if min(fitting, count - fitting) > _MISFITS * count:
            continue
        if count > _LONG_LEAP and uniform(walker.now) * count**3 > _LONG_LEAP**3:
            continue
        front, back = 0, count - 1
        for term in range(terms):
            if leap[term] and walker.included[term]:
                walker.move[front], front = term, front + 1
            elif leap[term]:
                walker.move[back], back = term, back - 1
        log_weight, size = weigh_move(chain, walker, walker.move[:count])
        gain = log_weight - now.log_weight
        chance = chance_of(guide.size_log_weights, now.size, size, gain)
        tally.sums[now.size, size - len(tally.sums)] += chance
        if _accepts(walker.now, gain + prior[size] - prior[now.size]):
            make_move(chain, walker, walker.move[:count])
            note_if_best(walker, tally)


@inner_kernel(forceinline=True)
def _first_at_least(rising: np.ndarray, value: float) -> int:
    low, high = 0, len(rising) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low


@inner_kernel(forceinline=True)
def _jump(chain: Chain, walker: Walker, guide: Guide, prior: Floats) -> None:
    """From one known model to any other, of any size, in proportion to their exact weights."""
    running, assumed = guide.running_weights, guide.size_log_weights
    chosen = _first_at_least(running, uniform(walker.now) * running[-1])
    size, new_size = walker.now[0].size, guide.sizes[chosen]
    if _accepts(walker.now, prior[new_size] - assumed[new_size] - prior[size] + assumed[size]):
        move_to(chain, walker, guide.models[chosen])


def visit(
    chain: Chain, walker: Walker, models: Flags, log_odds: Floats, log_weights: Floats
) -> None:
    """Climb from each of ``models`` under its ``log_odds``. With none, weigh its neighbours."""
    for row in range(len(models)):
        if len(log_odds):
            _climb(chain, walker, models[row], log_odds[row])
            log_weights[row, 0] = walker.now[0].log_weight
        else:
            move_to(chain, walker, models[row])
            for term in range(log_weights.shape[1]):
                log_weights[row, term] = weigh_flip(chain, walker, term)
            walker.work[0] += 40 * log_weights.shape[1]


@inner_kernel(hints=COMPACT)
def _climb(chain: Chain, walker: Walker, model: Flags, log_odds: float) -> None:
    """Start from as much of ``model`` as is legal, and replace it by the optimum."""
    now, move, terms = walker.now[0], walker.move, len(walker.included)
    for term in range(terms):
        move[term] = walker.members[term]
    make_move(chain, walker, move[: now.size])
    for term in range(terms):
        if model[term] and weigh_flip(chain, walker, term) > -np.inf:
            move[0] = term
            make_move(chain, walker, move[:1])
    for _ in range(4 * terms):
        steepest, highest = -1, now.log_weight + _LEAST_RISE
        for term in range(terms):
            height = weigh_flip(chain, walker, term)
            height += -log_odds if walker.included[term] else log_odds
            if height > highest:
                steepest, highest = term, height
        walker.work[0] += 20 * terms
        if steepest < 0:
            break
        move[0] = steepest
        make_move(chain, walker, move[:1])
    for term in range(terms):
        model[term] = walker.included[term]
