"""Whether a result stays on one side of a threshold under every prior."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bmsbridge.arrays import Flags, Floats

ROBUSTLY_IN, ROBUSTLY_OUT, DEPENDS = "robustly in", "robustly out", "depends on the prior"
IN, OUT = "in", "out"  # under a single prior, which can show nothing to be robust
ALWAYS, NEVER, UNFITTABLE = "always included", "never included", "cannot be fitted"
WITHHELD = "no verdict"  # the sampler is not accurate, or the family does not suit the data
NO_VERDICT = "There is no verdict, because these results cannot be relied on."
UNLIKELY = " (a θ that the data speak against)"
LEANS_IN, LEANS_OUT, OPEN = "leans in", "leans out", "open"  # over the θ that the data support
NOT_COVERAGE = (
    "A CMA interval shows sensitivity to the prior. It is not a coverage interval: for those, use "
    "predict_interval and coefficient_intervals."
)
ONE_PRIOR = "This holds for one prior; fit.cma() shows how much it depends on that choice."
PRIORS_ONLY = "Only the prior was varied here; fit.robustness() also leaves out each row or group."
THETA_MEANS = "θ is the chance that a covariate matters, before seeing the data"
# The data are said to support a θ whose marginal likelihood is at least this share of the best.
SUPPORTED = 1 / 8


def verdicts_of(
    bounds: Floats, threshold: float | Floats, varies: bool, above: str = IN, below: str = OUT
) -> np.ndarray:
    """``bounds`` holds the lower and the upper values, over a set of priors if it ``varies``."""
    sides = [bounds[0] > threshold, bounds[-1] <= threshold]
    words = [f"robustly {word}" if varies else word for word in (above, below)]
    return np.select(sides, words, DEPENDS).astype(object)


def conclusion(verdicts: np.ndarray, names: Any, over: str, signs: Floats | float = 0.0) -> str:
    """The covariates by verdict, in the order given. ``signs`` are NaN or zero where unknown."""
    if (verdicts == WITHHELD).any():
        return NO_VERDICT
    marks = signs * ((verdicts == ROBUSTLY_IN) | (verdicts == IN))
    endings = np.select([marks > 0, marks < 0], [" (+)", " (−)"], "")
    names = np.array([f"{name}{end}" for name, end in zip(names, endings, strict=True)])
    headings = {
        ROBUSTLY_IN: f"Robustly in over {over}",
        IN: "More likely in than out",
        DEPENDS: "In or out, depending on the prior",
        ROBUSTLY_OUT: f"Robustly out over {over}",
        OUT: "More likely out",
        UNFITTABLE: "Cannot be fitted",
    }
    parts = [
        f"{heading}: {listed(names[own])}."
        for kind, heading in headings.items()
        if (own := verdicts == kind).any()
    ]
    return " ".join(parts) or "The data had no say in which covariates are included."


def in_when(above: tuple[tuple[float, float], ...], theta: tuple[float, float]) -> str:
    return f"in for {theta_ranges(above, theta)}"


def theta_ranges(ranges: Iterable[tuple[float, float]], theta: tuple[float, float]) -> str:
    def stretch(start: float, end: float) -> str:
        if end == theta[1]:
            return f"θ > {start:#.3g}"
        return f"θ < {end:#.3g}" if start == theta[0] else f"{start:#.3g} < θ < {end:#.3g}"

    return " or ".join(stretch(*ends) for ends in ranges)


def listed(names: Iterable[object], most: int = 6) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = [str(name) for name in names]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def theta_in_words(theta: tuple[float, float] | None, always: int, free: int) -> str:
    if theta is None:
        return f"{THETA_MEANS}."
    low, high = (f"{always + end * free:.1f}".removesuffix(".0") for end in theta)
    return (
        f"{THETA_MEANS}. θ = {theta[0]:.3g} expects {low} of these {always + free} to matter, "
        f"and θ = {theta[1]:.3g} expects {high}."
    )


def support_in_words(theta: Floats, supported: Flags) -> str:
    if not supported.any():
        return "The data speak against all of these θ. Consider a wider interval."
    if supported.all():
        return "The data speak against none of these θ."
    steps = np.diff(np.pad(supported, 1).astype(int))
    ranges = zip(theta[steps[:-1] == 1], theta[steps[1:] == -1], strict=True)
    stated = " and ".join(f"from about {start:.2g} to {end:.2g}" for start, end in ranges)
    return f"The data favour θ {stated}, and speak against the rest."
