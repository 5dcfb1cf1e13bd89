"""The best models that the chains have found, and jumps between them.

A chain that stands on one of these models may jump to any other of that size, in proportion to
their known weights. That is a Gibbs step, and it crosses valleys that single flips cannot.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.sampling.state import Chain, uniform
from bmsbridge.engines.sampling.tally import Tally
from bmsbridge.jit import inner_kernel

_NO_KEY = np.iinfo(np.uint64).max


class Library(NamedTuple):
    """A row a size, in rising order of key."""

    keys: np.ndarray
    running_weights: Floats
    places: Integers  # in `models`
    models: Flags  # (sizes, entries, k)


def _by_key(tallies: Sequence[Tally]) -> tuple[np.ndarray, Floats, Integers, Flags]:
    log_weights = np.hstack([tally.best_log_weights for tally in tallies])
    keys = np.hstack([tally.best_keys for tally in tallies])
    keys[log_weights == -np.inf] = _NO_KEY
    places = keys.argsort(axis=1)
    keys, log_weights = (np.take_along_axis(part, places, axis=1) for part in (keys, log_weights))
    return keys, log_weights, places, np.hstack([tally.best for tally in tallies])


def _repeats(keys: np.ndarray) -> Flags:
    repeats = np.zeros(keys.shape, dtype=bool)
    repeats[:, 1:] = keys[:, 1:] == keys[:, :-1]
    return repeats


def library_of(tallies: Sequence[Tally]) -> Library:
    """The models that two chains or more have found.

    A model that just one chain has met stands for many like it that none has. Jumps from there
    would herd all chains into one mode, and their agreement would pass for accuracy.
    """
    keys, log_weights, places, models = _by_key(tallies)
    listed = _repeats(keys) & (keys != _NO_KEY)
    listed[:, 1:] &= ~listed[:, :-1].copy()  # each once, at its second place
    log_weights[~listed] = -np.inf
    highest = log_weights.max(axis=1, keepdims=True, initial=-1e300)
    running = np.exp(log_weights - highest).cumsum(axis=1)
    return Library(np.maximum.accumulate(keys * listed, axis=1), running, places, models)


def best_models(tallies: Sequence[Tally], sizes: Integers, most: int) -> Flags:
    """Up to ``most`` distinct models of each of the ``sizes``."""
    keys, log_weights, places, models = _by_key(tallies)
    log_weights[_repeats(keys)] = -np.inf
    ranking = np.argsort(-log_weights[sizes], axis=1)[:, :most]
    row, rank = np.nonzero(log_weights[sizes[:, None], ranking] > -np.inf)
    return models[sizes[row], places[sizes[row], ranking[row, rank]]]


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
    if not now.size or keys[_first_at_least(keys, now.key)] != now.key:
        return -1
    return library.places[now.size, _first_at_least(running, uniform(chain.now) * running[-1])]
