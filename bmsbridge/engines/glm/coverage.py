"""Samples under approximate weights, corrected to the true ones and pooled: which θ they cover."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, expit, log, logit
from bmsbridge.engines.reweighting import Reweighting
from bmsbridge.engines.sampling.effort import posteriors
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import ModelSample, Sampling, jackknife_error
from bmsbridge.evidence.table import SizeTable, stacked

# Where the ratios of the two weights have a larger mean square, the draws may have missed models.
_MOST_UNEVEN = 2.5
_FARTHEST_LOG_ODDS, _THETAS = 40, 401


class Run(NamedTuple):
    """Under the true weights."""

    table: SizeTable
    sample: ModelSample
    sampling: Sampling
    doubtful: Flags  # by size

    @classmethod
    def of(cls, rough: Reweighting, exact: ModelFits) -> Run:
        """``exact`` are fits of the draws and then of the best models."""
        evidence, uneven = rough.to(exact)
        sample, sampling, doubtful = evidence.sample, evidence.sampling, uneven > _MOST_UNEVEN
        assert sample is not None and sampling is not None
        best = exact.take(np.arange(len(sample.weight), len(exact)))
        sample = replace(sample, best=best.included[np.lexsort([-best.log_weight, best.size])])
        sampling = replace(sampling, effective_draws=~doubtful * sampling.effective_draws / uneven)
        return cls(evidence.table, sample, sampling, doubtful)


def pooled(runs: list[Run]) -> Run:
    """Each size from the independent runs that serve it best, with the first one's draws."""
    reached = np.isfinite([run.table.log_evidence for run in runs])
    rank = reached * (2 - np.array([run.doubtful for run in runs]))
    serves, first = rank == rank.max(axis=0), rank.argmax(axis=0)
    each = stacked([stacked([run.table, *run.sampling.replicates]) for run in runs])
    logs = each.log_evidence + log(serves / serves.sum(axis=0))[:, None]
    total = np.logaddexp.reduce(logs)
    shares = np.exp(logs - np.where(total > -np.inf, total, 0))
    means = (np.einsum("nrs,nrsc->rsc", shares, one) for one in [*vars(each).values()][1:])
    table, *replicates = map(SizeTable, total, *means, strict=True)

    def own(number: int, sample: ModelSample) -> list[np.ndarray]:
        drawn, best = (first[one.sum(axis=1)] == number for one in (sample.included, sample.best))
        return [
            sample.included[drawn],
            sample.weight[drawn],
            sample.batch[drawn],
            sample.best[best],
        ]

    parts = (own(number, run.sample) for number, run in enumerate(runs))
    included, weight, batch, best = map(np.concatenate, zip(*parts, strict=True))
    sampling = replace(
        runs[0].sampling,
        replicates=tuple(replicates),
        draws=sum(run.sampling.draws for run in runs),
        effective_draws=np.sum([run.sampling.effective_draws for run in runs], axis=0),
        converged=all(run.sampling.converged for run in runs),
    )
    sample = ModelSample(included, weight, batch, best[np.argsort(best.sum(axis=1), kind="stable")])
    return Run(table, sample, sampling, rank.max(axis=0) == 1)


def judged(run: Run, wanted: tuple[float, float], tolerance: float) -> Sampling:
    table, _, sampling, doubtful = run
    low, high = _without(doubtful, table.log_evidence, sampling.theta_range, tolerance)
    log_odds = _grid(np.clip(wanted, low, high))
    inclusion = [posteriors(t.log_evidence, log_odds) @ t.inclusion for t in sampling.replicates]
    worst = float(jackknife_error(np.array(inclusion)).max())
    return replace(
        sampling,
        theta_range=(low, high),
        worst_error=worst,
        tolerance=tolerance,
        converged=sampling.converged
        and worst <= tolerance
        and low <= wanted[0] <= wanted[1] <= high,
    )


def _without(
    doubtful: Flags, log_evidence: Floats, supported: tuple[float, float], tolerance: float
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
