"""Whether a result stays on one side of a threshold under every prior."""

from collections.abc import Iterable

import numpy as np

from bmsbridge.arrays import Floats

ROBUSTLY_IN, ROBUSTLY_OUT, DEPENDS = "robustly in", "robustly out", "depends on the prior"


def verdicts_of(
    bounds: Floats, threshold: float | Floats, above: str = ROBUSTLY_IN, below: str = ROBUSTLY_OUT
) -> np.ndarray:
    """``bounds`` holds the lower and the upper values."""
    sides = [bounds[0] > threshold, bounds[1] <= threshold]
    return np.select(sides, [above, below], DEPENDS).astype(object)


def tally(verdicts: Iterable[str]) -> str:
    count = list(verdicts).count
    return (
        f"Verdict on inclusion above 0.5: {count(ROBUSTLY_IN)} {ROBUSTLY_IN}, "
        f"{count(ROBUSTLY_OUT)} {ROBUSTLY_OUT}, and for {count(DEPENDS)} it {DEPENDS}."
    )
