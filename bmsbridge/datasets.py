"""Example data, simulated data, and the step from a census to growth rates."""

import numpy as np
import pandas as pd

from bmsbridge import bridge, checks
lazy from bmsbridge.design.census import census_growth

__all__ = ["census_growth", "load", "names", "simulate"]

_MOST_SIMULATED_VALUES = 2 * 10**8

_IN_R = {
    "amis": ("boot", "amis"),
    "attitude": ("datasets", "attitude"),
    "darwin": ("boot", "darwin"),
    "datafls": ("BMS", "datafls"),
    "epil": ("MASS", "epil"),
    "insurance": ("MASS", "Insurance"),
    "lakehuron": ("datasets", "LakeHuron"),
    "lynx": ("datasets", "lynx"),
    "mtcars": ("datasets", "mtcars"),
    "pima": ("MASS", "Pima.tr"),
    "pima-test": ("MASS", "Pima.te"),
    "sunspots": ("datasets", "sunspot.year"),
    "uscrime": ("MASS", "UScrime"),
    "waders": ("MASS", "waders"),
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

        - "amis": 8,437 cars' speeds in 14 trials of warning signs in Cambridgeshire; ``speed``.
        - "attitude": Chatterjee and Price's survey of 30 departments; response ``rating``.
        - "darwin": Darwin's 15 differences in plant height; ``y``.
        - "datafls": Fernández, Ley and Steel's growth data for 72 countries; ``y``.
        - "epil": Thall and Vail's 236 seizure counts; ``y``.
        - "insurance": car insurance claims in 64 classes of ``Holders``; ``Claims``.
        - "lakehuron": the lake's level in feet, 1875 to 1972; ``year`` and ``level``.
        - "lynx": lynx trapped in Canada, 1821 to 1934; ``year`` and ``count``.
        - "mtcars": Motor Trend's road tests of 32 cars; ``mpg``.
        - "pima", "pima-test": diabetes in 200 and 332 Pima women; ``type``.
        - "sunspots": yearly sunspot numbers, 1700 to 1988; ``year`` and ``count``.
        - "uscrime": Ehrlich's crime rates in 47 US states; ``y``.
        - "waders": Summers and others' counts of 19 shorebirds at 15 sites in southern Africa.
    """
    key = str(name).casefold()
    if key not in _IN_R:
        raise ValueError(f"There is no data set {name!r}. {checks.suggestion(name, _IN_R)}")
    table = bridge.package_table(*_IN_R[key])
    return table.rename(columns={"count": "level"}) if key == "lakehuron" else table


def simulate(
    rows: int, covariates: int = 10, theta: float = 0.5, snr: float = 0.15, seed: int = 0
) -> pd.DataFrame:
    """Draw a regression as in section 4 of Mignatti, Corani and Rizzoli.

    The covariates are standard normal. Each is in the model with probability ``theta``, and then
    has a standard normal coefficient. A model with no covariate would have no variance, so the
    draw is conditioned on having one, which is the same as redrawing until it does.

    Parameters
    ----------
    rows, covariates
        The paper's n and k. For test points, ask for more rows and hold some out.
    theta
        Each covariate's chance of being in the model; above 0.
    snr
        The paper's name for the noise variance divided by the signal's, so higher is noisier.
    seed
        The same seed gives the same table.

    Returns
    -------
    pandas.DataFrame
        Columns ``y``, ``x1``, ``x2``, ... The true coefficients are in ``attrs["coefficients"]``.
    """
    rows = checks.whole_number("rows", rows, 1)
    covariates = checks.whole_number("covariates", covariates, 1)
    theta, snr = checks.number("theta", theta, 0, 1), checks.number("snr", snr, 0)
    if theta == 0:
        raise ValueError("theta must be above 0, or no covariate could enter the model.")
    if rows * covariates > _MOST_SIMULATED_VALUES:
        raise ValueError(
            f"{rows:,} rows of {covariates:,} covariates is over the limit of "
            f"{_MOST_SIMULATED_VALUES:,} values. Ask for fewer."
        )
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    # Drawing the first covariate to enter takes one step, however rare redrawing's successes are.
    positions = np.arange(covariates)
    chances = (1 - theta) ** positions
    first = rng.choice(covariates, p=chances / chances.sum())
    included = (positions == first) | ((positions > first) & (rng.random(covariates) < theta))
    slopes = np.where(included, rng.standard_normal(covariates), 0.0)
    values = rng.standard_normal((rows, 1 + covariates))
    values[:, 0] = values[:, 1:] @ slopes + np.sqrt(snr * slopes @ slopes) * values[:, 0]
    labels = [f"x{position + 1}" for position in positions]
    table = pd.DataFrame(values, columns=["y", *labels], copy=False)
    table.attrs["coefficients"] = dict(zip(labels, slopes.tolist(), strict=True))
    return table
