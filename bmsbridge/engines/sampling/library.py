"""The best models that any chain has found, and jumps between them.

A chain that stands on one of these models may jump to any other of that size, in proportion to
their known weights. That is a Gibbs step, and it crosses valleys that single flips cannot.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.sampling.state import Chain, inner_kernel, uniform
from bmsbridge.engines.sampling.tally import Tally


class Library(NamedTuple):
    """A row a size, in rising order of key. A repeated model has weight in its last place only."""

    keys: np.ndarray
    log_weights: Floats
    running_weights: Floats
    places: Integers  # in `models`
    models: Flags  # (sizes, entries, k)

    def best(self, sizes: Integers, most: int) -> Flags:
        """Up to ``most`` distinct models of each of the ``sizes``."""
        ranking = np.argsort(-self.log_weights[sizes], axis=1)[:, :most]
        row, rank = np.nonzero(self.log_weights[sizes[:, None], ranking] > -np.inf)
        return self.models[sizes[row], self.places[sizes[row], ranking[row, rank]]]


def library_of(tallies: Sequence[Tally]) -> Library:
    log_weights = np.hstack([tally.best_log_weights for tally in tallies])
    keys = np.hstack([tally.best_keys for tally in tallies])
    keys[log_weights == -np.inf] = np.iinfo(np.uint64).max
    places = keys.argsort(axis=1)
    keys, log_weights = (np.take_along_axis(part, places, axis=1) for part in (keys, log_weights))
    log_weights[:, :-1][keys[:, :-1] == keys[:, 1:]] = -np.inf
    highest = log_weights.max(axis=1, keepdims=True, initial=np.finfo(float).min)
    running = np.exp(log_weights - highest).cumsum(axis=1)
    return Library(keys, log_weights, running, places, np.hstack([one.best for one in tallies]))


@inner_kernel(forceinline=True)
def _first_at_least(rising: np.ndarray, value: float) -> int:
    low, high = 0, len(rising) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low


@inner_kernel(forceinline=True)
def jump_place(library: Library, chain: Chain) -> int:
    """The place in ``library.models`` to jump to, or −1 if the chain's model is not there."""
    now = chain.now[0]
    keys, running = library.keys[now.size], library.running_weights[now.size]
    if keys[_first_at_least(keys, now.key)] != now.key:
        return -1
    return library.places[now.size, _first_at_least(running, uniform(chain.now) * running[-1])]
