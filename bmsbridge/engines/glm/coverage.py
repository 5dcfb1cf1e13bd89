"""A sample under approximate weights, corrected to the true ones: which θ it still covers."""

from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Floats, expit, logit
from bmsbridge.engines.reweighting import Reweighting
from bmsbridge.engines.sampling.effort import posteriors
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import Evidence, jackknife_error

# Where the ratios of the two weights have a larger mean square, the draws may have missed models.
_MOST_UNEVEN = 2.5
_FARTHEST_LOG_ODDS, _THETAS = 40, 401


def judged(
    rough: Reweighting, exact: ModelFits, wanted: tuple[float, float], tolerance: float
) -> Evidence:
    """``exact`` are fits of the draws and then of the best models."""
    evidence, uneven = rough.to(exact)
    table, sample, sampling = evidence.table, evidence.sample, evidence.sampling
    assert sample is not None and sampling is not None
    doubtful = uneven > _MOST_UNEVEN
    low, high = _without(doubtful, table.log_evidence, sampling.theta_range, tolerance)
    log_odds = _grid(np.clip(wanted, low, high))
    inclusion = [posteriors(t.log_evidence, log_odds) @ t.inclusion for t in sampling.replicates]
    worst = float(jackknife_error(np.array(inclusion)).max())
    sampling = replace(
        sampling,
        effective_draws=~doubtful * sampling.effective_draws / uneven,
        theta_range=(low, high),
        worst_error=worst,
        tolerance=tolerance,
        converged=sampling.converged
        and worst <= tolerance
        and low <= wanted[0] <= wanted[1] <= high,
    )
    best = exact.take(np.arange(len(sample.weight), len(exact)))
    sample = replace(sample, best=best.included[np.lexsort([-best.log_weight, best.size])])
    return replace(evidence, sample=sample, sampling=sampling)


def _without(
    doubtful: np.ndarray, log_evidence: Floats, supported: tuple[float, float], tolerance: float
) -> tuple[float, float]:
    """The longest part of the ``supported`` θ under which the ``doubtful`` sizes hardly count."""
    log_odds = _grid(np.array(supported))
    mass = posteriors(log_evidence, log_odds) @ doubtful
    thetas = np.concatenate([[supported[0]], expit(log_odds[1:-1]), [supported[1]]])
    good = mass <= max(tolerance, mass.min())
    runs = np.flatnonzero(np.diff(good, prepend=False, append=False)).reshape(-1, 2) - [0, 1]
    first, last = max(runs.tolist(), key=lambda run: thetas[run[1]] - thetas[run[0]])
    return float(thetas[first]), float(thetas[last])


def _grid(ends: Floats) -> Floats:
    """Values of logit θ, closest together near zero."""
    reach = np.arcsinh(logit(ends).clip(-_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS))
    return np.sinh(np.linspace(reach[0], reach[1], _THETAS))
