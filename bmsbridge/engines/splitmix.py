"""Random numbers inside kernels, from a state of one word that can be saved and resumed."""

import numpy as np

from bmsbridge.jit import inner_kernel


@inner_kernel(forceinline=True)
def next_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state of SplitMix64, and a number strictly between 0 and 1."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, float(
        np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5
    ) * 2.0**-52
