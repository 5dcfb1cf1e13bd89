"""Fisher information for location (eqs. 1 and 3) and the SD multiplier (eq. 4)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bmsbridge.price.location.families import error_family

_CELL_TOLERANCE = 1e-13
_MOST_HALVINGS = 60
_MOST_CELLS = 500_000
_FARTHEST = 1e75


def fisher_information(family: Any, shape: float | None = None) -> float:
    """Fisher information for location of an error density scaled to variance 1 (eq. 1).

    Parameters
    ----------
    family : {"gaussian", "t", "power-exponential"}, callable or SciPy distribution
        A callable is any density that takes and returns arrays. It may have any scale
        and normalising constant, and returns 0 outside its support. Centre it within about
        1,000 SDs of 0; a distribution can be anywhere.
    shape : float, optional
        The degrees of freedom k > 2 of the t, or β in (−1, 1] of the power-exponential.

    Returns
    -------
    float
        At least 1, the Gaussian's value. Infinite for a density that jumps, as the uniform does.
    """
    if isinstance(family, str):
        errors = error_family(family)
        return errors.information(errors.checked_shape(shape))
    density = getattr(family, "pdf", family)
    if not callable(density):
        raise TypeError(f"family must be a name, a density or a distribution, not {family!r}.")
    if shape is not None:
        raise ValueError("shape applies to a named family. Build it into the density instead.")
    with np.errstate(all="ignore"):
        return _integrate(density, family.median() if hasattr(family, "median") else None)


def sd_multiplier(family: Any, shape: float | None = None) -> float:
    """The large-sample posterior SD of μ under these errors, over that under Gaussian ones.

    This is c* of eq. 4. The arguments are those of `fisher_information`.

    Examples
    --------
    >>> round(sd_multiplier("t", 3), 4)
    0.7071
    """
    return fisher_information(family, shape) ** -0.5


def _integrate(density: Callable[[np.ndarray], Any], median: float | None) -> float:
    """Sum I = 4∫(√f)′² over chords, halving cells until nothing changes.

    Chords need no derivative, are not upset by kinks, and diverge where I is infinite.
    """
    half_line = np.geomspace(1e-30, _FARTHEST, 50_000)
    x = np.concatenate([-half_line[::-1], half_line])
    if median is not None:
        # A narrow peak far from 0 can lie between these points.
        x = np.union1d(x, median)
    f = _evaluate(density, x)
    if not f.any():
        raise ValueError("The density is 0 wherever it was tried. Centre it nearer to 0.")
    for _ in range(_MOST_HALVINGS):
        width, middle = np.diff(x), (x[:-1] + x[1:]) / 2
        f_middle = _evaluate(density, middle)
        if np.isinf(f).any() or np.isinf(f_middle).any():
            return math.inf
        mass, mass_change = _simpson(width, f, f_middle)
        mean = _simpson(width, x * f, middle * f_middle)[0].sum() / mass.sum()
        spread, spread_change = _simpson(
            width, (x - mean) ** 2 * f, (middle - mean) ** 2 * f_middle
        )
        root, root_middle = np.sqrt(f), np.sqrt(f_middle)
        changes = np.array([np.diff(root), root[:-1] - 2 * root_middle + root[1:]])
        # Rounding error, divided by a tiny width, would pass for a slope.
        changes[np.abs(changes) < 1e-12 * root_middle] = 0
        chords, gain = 4 * changes**2 / width
        information = (chords + gain * 4 / 3).sum()
        rough = (gain > _CELL_TOLERANCE * information) | (
            np.maximum(mass_change / mass.sum(), spread_change / spread.sum()) > 1e-10
        )
        split = np.flatnonzero(rough & (width > 1e-14 * np.abs(middle)))
        if not split.size or x.size > _MOST_CELLS:
            break
        x, f = np.insert(x, split + 1, middle[split]), np.insert(f, split + 1, f_middle[split])
    if not spread[np.abs(middle) > _FARTHEST / 1e5].sum() < 1e-5 * spread.sum():
        raise ValueError(
            "The density has no finite variance, or tails too heavy to integrate, "
            "so it cannot be scaled to variance 1. Use one with lighter tails."
        )
    if gain.sum() > 1e-4 * information:
        return math.inf
    return float(information * spread.sum() / mass.sum() ** 2)


def _simpson(
    width: np.ndarray, ends: np.ndarray, middle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's integral, and how far that is from the trapezoid's."""
    chord = (ends[:-1] + ends[1:]) / 2
    return width * (chord + 2 * middle) / 3, width * np.abs(middle - chord)


def _evaluate(density: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    try:
        f = np.broadcast_to(np.asarray(density(x), dtype=float), x.shape)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The density must take and return an array ({error}). Write it with NumPy."
        ) from error
    if (f < 0).any():
        raise ValueError(
            f"The density is negative at {x[f < 0][0]:g}. Give the density, not its logarithm, "
            "and return 0 outside its support."
        )
    # Formulas overflow to NaN far out in a tail, or are undefined outside the support.
    return np.where(np.isnan(f), 0.0, f)
