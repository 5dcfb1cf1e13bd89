"""Example data."""

import pandas as pd

from bmsbridge import bridge, checks

_IN_R = {
    "attitude": ("datasets", "attitude"),
    "darwin": ("boot", "darwin"),
    "datafls": ("BMS", "datafls"),
    "epil": ("MASS", "epil"),
    "mtcars": ("datasets", "mtcars"),
    "uscrime": ("MASS", "UScrime"),
}


def names() -> list[str]:
    """The names that `load` takes."""
    return list(_IN_R)


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a table from the installed R packages, untransformed.

    Parameters
    ----------
    name : str
        In any letter case. Each table's help page in R credits its source.

        - "attitude": Chatterjee and Price's survey of 30 departments; response ``rating``.
        - "darwin": Darwin's 15 differences in plant height; ``y``.
        - "datafls": Fernández, Ley and Steel's growth data for 72 countries; ``y``.
        - "epil": Thall and Vail's 236 seizure counts; ``y``.
        - "mtcars": Motor Trend's road tests of 32 cars; ``mpg``.
        - "uscrime": Ehrlich's crime rates in 47 US states; ``y``.
    """
    key = str(name).casefold()
    if key not in _IN_R:
        raise ValueError(f"There is no data set {name!r}. {checks.suggestion(name, _IN_R)}")
    return bridge.package_table(*_IN_R[key])
