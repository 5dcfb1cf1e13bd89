"""How the caller wants the models searched. `bmsbridge.fit` documents each option."""

import numbers
import os
from dataclasses import dataclass, replace
from typing import Annotated, Any

from bmsbridge import checks
from bmsbridge.shapes import Share, Within

ENGINES = ("auto", "bms", "native")
SEARCHES = ("auto", "enumerate", "sample")
REFIT_TOLERANCE = 0.01


def cores(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


@dataclass(frozen=True)
class RunOptions:
    seed: Annotated[int, Within(0)] = 0
    n_jobs: int = -1
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    force: bool = False
    tolerance: Share | None = None
    draws: Annotated[int, Within(1)] | None = None
    theta_range: tuple[Share, Share] = (0.01, 0.99)


@dataclass(frozen=True)
class Request:
    """The caller's choices, kept so that another prior can be searched in the same way."""

    engine: str
    search: str
    options: RunOptions

    def __post_init__(self) -> None:
        checks.one_of("engine", self.engine, ENGINES)
        checks.one_of("search", self.search, SEARCHES)
        options = self.options
        if options.checkpoint is not None and (self.engine == "bms" or self.search == "sample"):
            raise ValueError("checkpoint= is for native enumeration only. Leave it out.")
        if options.draws is not None and options.tolerance is not None:
            raise ValueError("Give either draws or tolerance, not both.")
        if self.search == "enumerate" and (options.draws or options.tolerance):
            raise ValueError("draws= and tolerance= are for search='sample'. Leave them out.")

    def without_checkpoint(self, **changes: Any) -> Request:
        """A checkpoint belongs to one search. ``changes`` are to the other options."""
        return replace(self, options=replace(self.options, checkpoint=None, **changes))

    def natively(self, *, exact: bool, **changes: Any) -> Request:
        """For a further search. BMS gives the same numbers, but takes far longer."""
        changes |= {"draws": None, "tolerance": None} if exact else {}
        options = replace(self.options, checkpoint=None, **changes)
        return Request("native", "enumerate" if exact else "sample", options)

    def for_refit(self, *, exact: bool, **changes: Any) -> Request:
        """For one of many searches on other rows, which are quiet and may be rougher."""
        tolerance = max(self.options.tolerance or 0, REFIT_TOLERANCE)
        return self.natively(
            exact=exact, progress=False, draws=None, tolerance=tolerance, **changes
        )
