"""How chains move: Metropolis steps, a forced tour of the sizes, and a walk along given models."""

import math

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.sampling.library import Library, jump_place
from bmsbridge.engines.sampling.state import Chain, Target, chain_kernel, uniform
from bmsbridge.engines.sampling.tableau import flip, log_weight_after, rebuild, reweigh
from bmsbridge.engines.sampling.tally import Guide, Tally, note_if_best, record
from bmsbridge.jit import inner_kernel

_FLIPS, _PAIRS, _SWAPS = 32, 8, 8  # proposals for each draw


@chain_kernel
def run(
    target: Target,
    guide: Guide,
    chain: Chain,
    tally: Tally,
    size_log_weights: Floats,
    draws: int,
    library: Library,
    allowance: float,
) -> int:
    """Make ``draws`` draws, or fewer once ``allowance`` of work is used. Return how many."""
    now = chain.now[0]
    stop = now.work + allowance
    for draw in range(draws):
        place = jump_place(library, chain)
        if place >= 0:
            _move_to(target, chain, library.models[now.size, place])
        _metropolis(target, chain, tally, size_log_weights)
        record(target, guide, chain, tally)
        if now.work >= stop:
            return draw + 1
    return draws


@inner_kernel
def _metropolis(target: Target, chain: Chain, tally: Tally, size_log_weights: Floats) -> None:
    """Propose single flips, then flips of correlated pairs, then swaps of any two terms."""
    now, terms = chain.now[0], len(chain.included)
    flips = min(terms, _FLIPS)
    # Taking terms in turn beats picking at random. The jumps rule out cycles.
    if uniform(chain.now) * terms < 0.25 * flips:
        now.next_term = int(uniform(chain.now) * terms)
    for proposal in range(flips + _PAIRS + _SWAPS):
        if proposal < flips:
            first = second = now.next_term
            now.next_term = first + 1 if first + 1 < terms else 0
        elif proposal < flips + _PAIRS:
            pair = int(uniform(chain.now) * len(target.pairs))
            first, second = target.pairs[pair, 0], target.pairs[pair, 1]
            if chain.included[second]:
                first, second = second, first
        elif 0 < now.size < terms:
            first = chain.members[int(uniform(chain.now) * now.size)]
            second = chain.members[now.size + int(uniform(chain.now) * (terms - now.size))]
        else:
            break
        gain = log_weight_after(target, chain, first, second) - now.log_weight
        if gain == -np.inf:
            continue
        size = now.size + 1 - 2 * chain.included[first]
        if second != first:
            size += 1 - 2 * chain.included[second]
        gain += size_log_weights[size] - size_log_weights[now.size]
        if gain >= 0 or uniform(chain.now) < math.exp(gain):
            flip(target, chain, first)
            if second != first:
                flip(target, chain, second)
            note_if_best(chain, tally)
    now.work += 35 * (flips + _PAIRS + _SWAPS)


@inner_kernel
def _move_to(target: Target, chain: Chain, model: Flags) -> None:
    for adding in (False, True):
        for term in range(len(model)):
            if model[term] == adding and chain.included[term] != adding:
                flip(target, chain, term)


@inner_kernel
def _force_step(target: Target, chain: Chain, adding: bool) -> bool:
    """Add a term, or drop one, chosen in proportion to the result's weight, if any is legal."""
    chosen, highest = -1, -np.inf
    for term in range(len(chain.included)):
        if chain.included[term] != adding:
            score = log_weight_after(target, chain, term, term)
            score -= math.log(-math.log(uniform(chain.now)))
            if score > highest:
                chosen, highest = term, score
    chain.now[0].work += 25 * len(chain.included)
    if chosen >= 0:
        flip(target, chain, chosen)
    return chosen >= 0


@chain_kernel
def tour(
    target: Target,
    guide: Guide,
    chain: Chain,
    tally: Tally,
    size_log_weights: Floats,
    size: int,
    end: int,
    drawing: bool,
) -> None:
    """Force the chain through each size from ``size`` to ``end``, perhaps ``drawing`` at each."""
    now, direction = chain.now[0], 1 if end >= size else -1
    if now.drift == 0:
        rebuild(target, chain)
        reweigh(target, chain)
    for stop in range(size, end + direction, direction):
        while now.size != stop and _force_step(target, chain, now.size < stop):
            pass
        note_if_best(chain, tally)
        if drawing:
            record(target, guide, chain, tally)
            _metropolis(target, chain, tally, size_log_weights)
            record(target, guide, chain, tally)


@chain_kernel
def follow(target: Target, guide: Guide, chain: Chain, tally: Tally, models: Flags) -> None:
    """Record each of the legal, non-singular ``models`` as a draw."""
    for model in range(len(models)):
        _move_to(target, chain, models[model])
        note_if_best(chain, tally)
        record(target, guide, chain, tally)
