"""One model's maximum likelihood estimate, for the check without a prior."""

import numpy as np
from scipy import optimize, special

from bmsbridge.arrays import Floats
from bmsbridge.design.rows import Observations

_MOST_STEPS = 100


def most_likely(
    x: Floats, y: Floats, rows: Observations, family: str
) -> tuple[Floats, Floats, Floats] | None:
    """By Fisher scoring: any finite estimate, its weights' roots and the Pearson residuals."""
    binomial, trials, dispersion = family == "binomial", rows.trials, 0.0
    link = special.logit((y + 0.5) / (trials + 1)) if binomial else np.log(y + 0.5)
    for step in range(_MOST_STEPS):
        mean = trials * special.expit(link) if binomial else np.exp(link)
        slope = mean * special.expit(-link) if binomial else mean
        if family == "negative-binomial" and step:
            dispersion = _dispersion(y, mean)
        slope = slope.clip(1e-300)
        root, score = np.sqrt(slope / (1 + dispersion * mean)), (y - mean) / slope
        estimate = np.linalg.lstsq(x * root[:, None], (link - rows.offset + score) * root)[0]
        link, last = (x @ estimate + rows.offset).clip(-300, 300), link
        if np.abs(link - last).max() < 1e-7:
            if np.linalg.cond(x * root[:, None]) < 1e7:
                return estimate, root, score * root
            break
    return None


def _dispersion(y: Floats, mean: Floats) -> float:
    """The negative binomial's 1/size at which the likelihood is highest, given the means."""

    def slope(log_size: float) -> float:
        size = np.exp(log_size)
        gamma = special.digamma(y + size) - special.digamma(size)
        return float((gamma - np.log1p(mean / size) + (mean - y) / (mean + size)).sum())

    if slope(12) >= 0 or slope(-12) <= 0:
        return 0.0
    return float(np.exp(-optimize.brentq(slope, -12, 12)))
