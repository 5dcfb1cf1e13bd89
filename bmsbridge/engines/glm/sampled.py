"""Sampling under weights that are quick to find, and correcting the draws by their own fits."""

import contextlib
from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines import sampling
from bmsbridge.engines.glm.coverage import judged
from bmsbridge.engines.glm.quadratic import Quadratic
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.reweighting import Reweighting
from bmsbridge.engines.sampling.driver import sample_with
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.evidence.models import ModelFits, distinct_models
from bmsbridge.evidence.record import Evidence
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.refinement import importance_of
from bmsbridge.families.glm.weighing import Scales
lazy from bmsbridge.engines.glm.chain import LaplaceTarget

DEFAULT_TOLERANCE = 0.005
_PILOT_DRAWS = 2048
_MOST_PILOT_ERROR = 0.7  # the root mean square of a log weight's
_KNOWN_MODELS = 32  # of each size, where each of their neighbours takes a fit


def sample_models(scales: Scales, options: RunOptions) -> tuple[Catalogue, Evidence]:
    """With a quadratic if its draws prove close enough, and otherwise with Laplace fits."""
    tolerance = options.tolerance or DEFAULT_TOLERANCE

    def aimed(share: float) -> RunOptions:
        """The rest of the tolerance is for the correction."""
        return replace(options, tolerance=tolerance * (1 if options.draws else share))

    def corrected(evidence: Evidence, rough: ModelFits) -> tuple[Catalogue, Evidence]:
        distinct, rows = distinct_models(rough.included)
        matter = np.bincount(rows, _matter(evidence, len(rows)))
        known = scales.catalogue(distinct, options.n_jobs, matter, options.progress)
        draws = Reweighting(evidence, scales.linear.space, rough)
        return known, judged(draws, known.fits.take(rows), options.theta_range, tolerance)

    if quadratic := _tuned_quadratic(scales, options):
        evidence = sampling.sample_models(quadratic.problem, aimed(0.6))
        evidence = _in_units(evidence, quadratic.units)
        known, found = corrected(evidence, quadratic.fit(_listed(evidence)))
        assert evidence.sampling and found.sampling
        low, high = np.clip(options.theta_range, *evidence.sampling.theta_range)
        close = found.sampling.theta_range[0] <= low and high <= found.sampling.theta_range[1]
        if close and found.sampling.converged == evidence.sampling.converged:
            return known, found

    target = LaplaceTarget(scales)
    chains = Ensemble(target, options)
    chains.atlas.widths.clip(max=_KNOWN_MODELS, out=chains.atlas.widths)
    evidence = sample_with("native", chains, aimed(0.9))
    failed = np.array(target.failed)[:, scales.linear.space.term_starts[:-1]]
    scales.refuse_unconverged(np.unique(failed[failed.any(axis=1)], axis=0))
    distinct, rows = distinct_models(_listed(evidence))
    return corrected(evidence, scales.at_modes(distinct, options.n_jobs).take(rows))


def _tuned_quadratic(scales: Scales, options: RunOptions) -> Quadratic | None:
    """Around the full model or a likely one. None if a short run shows both to be far off."""
    if (first := Quadratic.of(scales)) is None:
        return None
    found = [first]
    short = replace(options, draws=_PILOT_DRAWS, tolerance=None, progress=False)
    pilot = sampling.sample_models(first.problem, short)
    assert pilot.sample is not None
    models = scales.at_modes(pilot.sample.included, options.n_jobs)
    share = _matter(pilot, len(models), least=0.0)
    with contextlib.suppress(ValueError):  # the log posterior need not be concave there
        found.append(Quadratic.around(scales, models.included[models.log_weight.argmax()]))
    found = [one.tuned(models, share) for one in found]
    errors = [float(np.cov(one.errors(models), aweights=share)) ** 0.5 for one in found]
    return found[np.nanargmin(errors)] if np.nanmin(errors) <= _MOST_PILOT_ERROR else None


def _listed(evidence: Evidence) -> Flags:
    """The draws, then the best models."""
    assert evidence.sample is not None
    return np.vstack([evidence.sample.included, evidence.sample.best])


def _matter(evidence: Evidence, count: int, **options: float) -> Floats:
    """The most probability that each of the first ``count`` of `_listed` stands for."""
    assert evidence.sample is not None
    logs, size = np.log(evidence.sample.weight), evidence.sample.included.sum(axis=1)
    matter = importance_of(logs, size, evidence.table.log_evidence, **options)
    return np.pad(matter, (0, count - len(matter)), constant_values=1e-9)


def _in_units(evidence: Evidence, units: Floats) -> Evidence:
    """Without the linear regression's error variance."""
    assert evidence.sampling is not None
    none = evidence.table.nuisance[:, :0]
    table, *replicates = (
        replace(one, mean=one.mean * units, mean_square=one.mean_square * units**2, nuisance=none)
        for one in (evidence.table, *evidence.sampling.replicates)
    )
    sampled = replace(evidence.sampling, replicates=tuple(replicates))
    return replace(evidence, table=table, sampling=sampled)
