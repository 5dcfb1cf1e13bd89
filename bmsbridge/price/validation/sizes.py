"""The sizes of the three subsets (eqs. 11 and 12)."""

import math
from fractions import Fraction

from bmsbridge import checks


def three_way_sizes(n: int, n_bnp: float) -> tuple[int, int, int]:
    """Sizes of the modelling, validation and calibration subsets, by eq. 12.

    They are rounded by largest remainder, so they sum to ``n``.

    Parameters
    ----------
    n : int
        The number of observations.
    n_bnp : float
        How many a nonparametric model needs to match the best parametric model's accuracy on n.

    Raises
    ------
    ValueError
        If a subset would be empty, with the reason.

    Examples
    --------
    >>> three_way_sizes(1000, 1200)
    (555, 278, 167)
    """
    n = checks.whole_number("n", n, 3)
    n_bnp = checks.number("n_bnp", n_bnp, 0, strict=True)
    if n_bnp <= n:
        raise ValueError(
            f"n_BNP = {n_bnp:,.0f} is no more than n = {n:,}: on this scale the nonparametric "
            "model is already as accurate, so there is no price to pay and eq. 11 holds nothing "
            "back. Use the nonparametric model on all the data, or choose the sizes yourself."
        )
    kept = n * n / Fraction(n_bnp)
    exact = [2 * kept / 3, kept / 3, n - kept]
    sizes = [math.floor(size) for size in exact]
    for subset in sorted(range(3), key=lambda i: sizes[i] - exact[i])[: n - sum(sizes)]:
        sizes[subset] += 1
    if sizes[2] == 0:
        raise ValueError(
            f"n_BNP = {n_bnp:,.1f} is so near n = {n:,} that the price is under one observation. "
            "Use the nonparametric model on all the data, or choose the sizes yourself."
        )
    if sizes[1] == 0:
        raise ValueError(
            f"With n_BNP = {n_bnp:,.0f}, eq. 11 holds back {sizes[2]:,} of the {n:,} observations "
            "and leaves too few to model. On this scale the parametric model's accuracy is nearly "
            "all assumption. Use the nonparametric model, or choose the sizes yourself."
        )
    return sizes[0], sizes[1], sizes[2]
