"""The best models and the random draws of each size, both kept as the models with the least keys.

A best model's key is minus its log weight. For draws, every model has Poisson arrivals at a rate
equal to its weight, and the key is an arrival's time: the first arrivals are then independent
draws from the size's posterior. Either way, shards combine by keeping the least keys again.
"""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.enumeration.workspace import MASS_TO_DRAW, MOST_SUFFIX_TERMS, SIZE
from bmsbridge.engines.splitmix import next_uniform
from bmsbridge.jit import APART, COMPACT, inner_kernel
from bmsbridge.lanes import WIDTH

BEST_MODELS, DRAWS = 128, 768  # of each size
MANY_DRAWS = 150_000  # of all sizes together, for distributions


class Bags(NamedTuple):
    """A bag for each size, which keeps its lesser half whenever it fills."""

    keys: Floats  # (sizes, twice the number wanted)
    codes: Integers  # of each key's model: the row of its prefix, and then the bits of its suffix
    counts: Integers
    limits: Floats  # a key must be less to get in


class Picker(NamedTuple):
    best: Bags
    draws: Bags
    state: np.ndarray  # of the random numbers


class Picks(NamedTuple):
    """In no order. A place without a model has an infinite key."""

    keys: Floats  # (sizes, capacity)
    models: Flags  # (sizes, capacity, k)

    @classmethod
    def empty(cls, sizes: int, capacity: int, terms: int) -> Picks:
        return cls(np.full((sizes, capacity), np.inf), np.zeros((sizes, capacity, terms), bool))

    def merged(self, later: Picks) -> Picks:
        """The least keys of both. Newcomers take the places of those that they push out."""
        keys, models, capacity = self.keys.copy(), self.models.copy(), self.keys.shape[1]
        offered = later.keys < keys.max(axis=1, keepdims=True)
        for size in np.flatnonzero(offered.any(axis=1)):
            places = np.flatnonzero(offered[size])
            pooled = np.concatenate([keys[size], later.keys[size, places]])
            out = np.zeros(len(pooled), dtype=bool)
            out[np.argpartition(pooled, capacity)[capacity:]] = True
            freed, entering = np.flatnonzero(out[:capacity]), places[~out[capacity:]]
            keys[size, freed] = later.keys[size, entering]
            models[size, freed] = later.models[size, entering]
        return Picks(keys, models)

    def least(self, count: int) -> tuple[Flags, Integers]:
        """Up to ``count`` models of each size, by size and then key, and their ranks."""
        order = np.argsort(self.keys)[:, :count]
        order += self.keys.shape[1] * np.arange(len(order))[:, None]
        found = self.keys.take(order) < np.inf
        models = self.models.reshape(self.keys.size, self.models.shape[2])
        return models.take(order[found], axis=0), np.nonzero(found)[1]


def new_bags(limits: Floats, wanted: int) -> Bags:
    keys = np.full((len(limits), 2 * wanted), np.inf)
    return Bags(keys, np.zeros(keys.shape, np.int64), np.zeros(len(limits), np.int64), limits)


def contents(bags: Bags, prefixes: Flags, suffix: int) -> Picks:
    """The least keys, and perhaps some more."""
    used = slice(bags.counts.max())
    codes, terms = bags.codes[:, used], prefixes.shape[1]
    models = prefixes.take(codes >> MOST_SUFFIX_TERMS, axis=0)
    bits = np.unpackbits(codes.astype(">u2").view(np.uint8)).view(bool)
    bits = bits.reshape(*codes.shape, MOST_SUFFIX_TERMS)
    models[..., terms - suffix :] = bits[..., MOST_SUFFIX_TERMS - suffix :]
    return Picks(bags.keys[:, used], models)


@inner_kernel
def uniform(state: np.ndarray) -> float:
    state[0], number = next_uniform(state[0])
    return number


@inner_kernel(hints=APART + COMPACT)
def _select(keys: Floats, codes: Integers, rank: int) -> None:
    """Put the key of this rank in its place, and the lesser ones before it (Hoare's FIND)."""
    low, high = 0, len(keys) - 1
    while low < high:
        pivot, i, j = keys[rank], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j], codes[i], codes[j] = keys[j], keys[i], codes[j], codes[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high


@inner_kernel(forceinline=True)
def _offer(bags: Bags, size: int, key: float, code: int) -> None:
    if not key < bags.limits[size]:
        return
    count, room = bags.counts[size], bags.keys.shape[1]
    bags.keys[size, count], bags.codes[size, count], bags.counts[size] = key, code, count + 1
    if count + 1 == room:
        _select(bags.keys[size], bags.codes[size], room // 2 - 1)
        bags.counts[size], bags.limits[size] = room // 2, bags.keys[size, room // 2 - 1]


@inner_kernel
def pick(
    picker: Picker,
    lane: Floats,
    log_weights: Floats,
    bars: Floats,
    rates: Floats,
    first: int,
    slot: int,
    suffix: int,
) -> None:
    """Offer one model from each lane, whose prefixes start at row ``first``.

    Bit ``level`` of ``suffix`` marks that term as in.
    """
    best, draws, bar, rate = picker.best, picker.draws, bars[slot], rates[slot]
    for i in range(WIDTH):
        if not (log_weights[i] > bar[i] or lane[MASS_TO_DRAW, i] < 0):
            continue
        size = min(int(lane[SIZE, i]) + slot, len(best.keys) - 1)
        code = (first + i) << MOST_SUFFIX_TERMS | suffix >> 1
        _offer(best, size, -log_weights[i], code)
        while lane[MASS_TO_DRAW, i] < 0:
            _offer(draws, size, uniform(picker.state) * rate[i], code)
            if draws.limits[size] < rate[i]:
                # Only earlier arrivals matter now, so the rest of this weight counts for less.
                lane[MASS_TO_DRAW, i] *= draws.limits[size] / rate[i]
                rate[i] = draws.limits[size]
            lane[MASS_TO_DRAW, i] -= math.log(uniform(picker.state))
        bar[i] = -best.limits[size]
