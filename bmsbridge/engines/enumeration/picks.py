"""The best models and the random draws of each size, both kept as the models with the least keys.

A best model's key is minus its log weight. For draws, every model has Poisson arrivals at a rate
equal to its weight, and the key is an arrival's time: the first arrivals are then independent
draws from the size's posterior. Either way, shards combine by keeping the least keys again.
"""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.enumeration.workspace import MASS_TO_DRAW, SIZE
from bmsbridge.engines.splitmix import next_uniform
from bmsbridge.jit import inner_kernel

BEST_MODELS, DRAWS = 128, 768  # of each size
MANY_DRAWS = 150_000  # of all sizes together, for distributions


class Heaps(NamedTuple):
    """A max-heap for each size."""

    keys: Floats  # (sizes, capacity)
    places: Integers  # (sizes, capacity): the row of ``models`` that belongs to each key
    models: Flags  # (sizes, capacity, k)


class Picker(NamedTuple):
    best: Heaps
    draws: Heaps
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

    def sorted(self) -> Picks:
        order = np.arange(len(self.keys))[:, None], np.argsort(self.keys)
        return Picks(self.keys[order], self.models[order])


def new_heaps(limits: Floats, capacity: int, terms: int) -> Heaps:
    """Heaps that take keys below each size's limit."""
    keys, places = np.empty((len(limits), capacity)), np.empty((len(limits), capacity), np.int64)
    keys[:], places[:] = limits[:, None], np.arange(capacity)
    return Heaps(keys, places, np.zeros((len(limits), capacity, terms), bool))


def contents(heaps: Heaps, limits: Floats) -> Picks:
    keys = np.empty_like(heaps.keys)
    taken = np.where(heaps.keys < limits[:, None], heaps.keys, np.inf)
    np.put_along_axis(keys, heaps.places, taken, axis=1)
    return Picks(keys, heaps.models)


@inner_kernel
def uniform(state: np.ndarray) -> float:
    state[0], number = next_uniform(state[0])
    return number


@inner_kernel
def _offer(heaps: Heaps, size: int, key: float, prefix: Flags, suffix: int) -> None:
    keys, places = heaps.keys[size], heaps.places[size]
    if not key < keys[0]:
        return
    place, parent, child = places[0], 0, 1
    while child < len(keys):
        child += child + 1 < len(keys) and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[parent], places[parent] = keys[child], places[child]
        parent, child = child, 2 * child + 1
    keys[parent], places[parent] = key, place
    for term in range(len(prefix) - 1, -1, -1):
        suffix >>= 1
        heaps.models[size, place, term] = prefix[term] | (suffix & 1)


@inner_kernel
def pick(
    picker: Picker,
    lane: Floats,
    log_weights: Floats,
    bars: Floats,
    rates: Floats,
    prefixes: Flags,
    slot: int,
    suffix: int,
) -> None:
    """Offer one model from each lane. Bit ``level`` of ``suffix`` marks that term as in."""
    best, draws, bar, rate = picker.best, picker.draws, bars[slot], rates[slot]
    for i in range(len(prefixes)):
        size = min(int(lane[SIZE, i]) + slot, len(best.keys) - 1)
        if log_weights[i] > bar[i]:
            _offer(best, size, -log_weights[i], prefixes[i], suffix)
        while lane[MASS_TO_DRAW, i] < 0:
            _offer(draws, size, uniform(picker.state) * rate[i], prefixes[i], suffix)
            # Only earlier arrivals matter now, so the rest of this weight counts for less.
            lane[MASS_TO_DRAW, i] *= draws.keys[size, 0] / rate[i]
            lane[MASS_TO_DRAW, i] -= math.log(uniform(picker.state))
            rate[i] = draws.keys[size, 0]
        bar[i], rate[i] = -best.keys[size, 0], draws.keys[size, 0]
