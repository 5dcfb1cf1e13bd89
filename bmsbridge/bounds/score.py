"""The CMA paper's score for an interval prediction."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmsbridge import checks


def interval_error(
    y: ArrayLike, lower: ArrayLike, upper: ArrayLike, alpha: float = 2 / 3, beta: float = 1.0
) -> Any:
    """The interval error of Mignatti, Corani and Rizzoli (eq. 6), one value a row.

    It is α·r², with r half the interval's length, plus β times the squared distance from ``y``
    to the interval. Values are paired by position; Series must share their index, which the
    result keeps.
    """
    alpha, beta = checks.number("alpha", alpha, 0), checks.number("beta", beta, 0)
    given = {"y": y, "lower": lower, "upper": upper}
    indexes = [value.index for value in given.values() if isinstance(value, pd.Series)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise ValueError("y, lower and upper have different row labels. Align them first.")
    arrays = {name: np.asarray(value, dtype=float) for name, value in given.items()}
    if len({array.shape for array in arrays.values() if array.size != 1}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"The shapes differ: {shapes}. Give one value a row, or a single number.")
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} has missing or infinite values. Remove those rows.")
    observed, low, high = arrays.values()
    if (low > high).any():
        row = np.argmax(low > high)
        raise ValueError(f"lower exceeds upper at position {row}. Check the arguments' order.")
    outside = np.maximum(np.maximum(low - observed, observed - high), 0)
    error = alpha * ((high - low) / 2) ** 2 + beta * outside**2
    return pd.Series(error, index=indexes[0].view(), name="interval_error") if indexes else error
