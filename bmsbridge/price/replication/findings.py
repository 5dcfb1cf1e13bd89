"""What one part of the replication produces."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bmsbridge.studies.claims import Claim


@dataclass
class Findings:
    """Tables, figures with the numbers drawn in them, and claims."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, tuple[Figure, pd.DataFrame]] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)

    def check(self, source: str, claim: str, quantity: str, measured: Any, **limits: float) -> None:
        """Add a claim. An array holds one measurement a data set, and its median is judged.

        The ``limits`` are a `Claim`'s. ``within`` gives the range as a distance from ``stated``.
        """
        values = np.atleast_1d(measured)
        # A median's standard error is that of a mean times √(π/2).
        error = values.std(ddof=1) * math.sqrt(math.pi / 2 / values.size) if values.size > 1 else 0
        if (within := limits.pop("within", None)) is not None:
            limits |= {"low": limits["stated"] - within, "high": limits["stated"] + within}
        found = {"measured": float(np.median(values)), "standard_error": float(error)}
        self.claims.append(Claim(source=source, claim=claim, quantity=quantity, **found, **limits))
