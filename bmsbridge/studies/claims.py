"""A published claim beside what was measured, with a verdict that is computed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

Verdict = Literal["holds", "fails", "unclear"]

_STANDARD_ERRORS = 2.0
_COLUMNS = ["source", "claim", "quantity", "stated", "low", "high", "measured", "standard_error"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """A claim, read as "``quantity`` lies between ``low`` and ``high``".

    Parameters
    ----------
    source : str
        Where the claim is made, such as ``"Figure 2"``.
    claim : str
        What is claimed, in words.
    quantity : str
        What was measured to test it.
    measured, standard_error : float
        The measurement and its Monte Carlo error, which is 0 for an exact one.
    low, high : float
        The values for which the claim is true. One end may be left open.
    stated : float, optional
        The source's own figure, if it gives one.
    """

    source: str
    claim: str
    quantity: str
    measured: float
    standard_error: float = 0.0
    low: float = -math.inf
    high: float = math.inf
    stated: float = math.nan

    def __post_init__(self) -> None:
        if not self.low <= self.high or (self.low, self.high) == (-math.inf, math.inf):
            raise ValueError(
                f"The claim {self.claim!r} needs a range that a measurement could miss, "
                f"not {self.low:g} to {self.high:g}."
            )

    @property
    def verdict(self) -> Verdict:
        """Whether two standard errors either side lie inside the range, outside it, or both.

        A measurement or error that is not a number leaves the claim unclear.
        """
        margin = _STANDARD_ERRORS * self.standard_error
        least, most = self.measured - margin, self.measured + margin
        if self.low <= least and most <= self.high:
            return "holds"
        return "fails" if most < self.low or least > self.high else "unclear"


def claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """A row for each claim, with its fields and its verdict."""
    columns = [*_COLUMNS, "verdict"]
    rows = [[getattr(claim, column) for column in columns] for claim in claims]
    return pd.DataFrame(rows, columns=columns)
