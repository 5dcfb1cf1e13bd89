"""Darwin's maize experiment."""

import pandas as pd


def darwin() -> pd.Series:
    """Height of a cross-fertilised maize plant less that of its self-fertilised pair.

    Fifteen pairs, in eighths of an inch, from Darwin (1876), *The Effects of Cross and Self
    Fertilisation in the Vegetable Kingdom*. They are the values of R's ``boot::darwin``.
    """
    differences = [49, -67, 8, 16, 6, 23, 28, 41, 14, 29, 56, 24, 75, 60, -48]
    return pd.Series(differences, name="height_difference")
