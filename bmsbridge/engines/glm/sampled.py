"""Sampling under weights that are quick to find, and correcting the draws by their own fits."""

from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines import sampling
from bmsbridge.engines.glm.coverage import Run, judged, pooled
from bmsbridge.engines.glm.quadratic import Quadratic
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.reweighting import Reweighting
from bmsbridge.engines.sampling.driver import sample_with
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.evidence.models import ModelFits, distinct_models
from bmsbridge.evidence.record import Evidence, ModelSample, Sampling
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.family import Glm
from bmsbridge.families.glm.refinement import importance_of
from bmsbridge.families.glm.weighing import Scales
lazy from bmsbridge.engines.glm.chain import LaplaceTarget

DEFAULT_TOLERANCE = 0.005
_PILOT_DRAWS = 2048
_MOST_PILOT_ERROR = 0.8  # the root mean square of a log weight's
_MOST_RUNS = 24  # beyond which a Laplace fit for each proposal takes less time
_KNOWN_MODELS = 32  # of each size, where each of their neighbours takes a fit


def sample_models(family: Glm, options: RunOptions) -> tuple[Catalogue, Evidence]:
    """With quadratics if their draws prove close enough, and otherwise with Laplace fits."""
    known, run, found = _by_quadratics(family, options) or _by_laplace(family.scales, options)
    return known, Evidence("native", run.table, sample=run.sample, sampling=found)


def _aimed(options: RunOptions, share: float) -> RunOptions:
    """The rest of the tolerance is for the correction."""
    return replace(options, tolerance=_tolerance(options) * (1 if options.draws else share))


def _tolerance(options: RunOptions) -> float:
    return options.tolerance or DEFAULT_TOLERANCE


def _by_quadratics(family: Glm, options: RunOptions) -> tuple[Catalogue, Run, Sampling] | None:
    """Further runs lower the errors. Sizes that are still doubtful get a quadratic of their own."""
    scales, tolerance, aimed = family.scales, _tolerance(options), _aimed(options, 0.6)
    quadratics, doubts = [_tuned_quadratic(scales, options)], np.inf
    runs: list[Run] = []
    seeds = np.random.default_rng(options.seed)
    while quadratic := quadratics[0]:
        evidence = _in_units(sampling.sample_models(quadratic.problem, aimed), quadratic.units)
        assert evidence.sample is not None
        if not runs:
            known = _catalogue(scales, evidence.table, evidence.sample, options)
            family = replace(family, catalogue=known)
        distinct, rows = distinct_models(listed := _listed(evidence.sample))
        exact = family.fit(distinct, options.n_jobs).take(rows)
        runs.append(Run.of(Reweighting(evidence, family.space, quadratic.fit(listed)), exact))
        run = pooled(runs)
        found = judged(run, options.theta_range, tolerance)
        low, high = np.clip(options.theta_range, *run.sampling.theta_range)
        covered = found.theta_range[0] <= low and high <= found.theta_range[1]
        if covered and found.converged == run.sampling.converged:
            if (known.find(_listed(run.sample)) < 0).any():
                known = _catalogue(scales, run.table, run.sample, options)
            return known, run, found

        needed = len(runs) * max(1, found.worst_error / tolerance) ** 2
        if options.draws or needed >= _MOST_RUNS or not (covered or run.doubtful.sum() < doubts):
            break
        quadratics.append(quadratics.pop(0))
        if not covered:
            doubts = float(run.doubtful.sum())
            quadratics.insert(0, _for_doubtful(scales, run, runs[-1].sample, exact))
        aimed = replace(aimed, seed=int(seeds.integers(2**31)))
    return None


def _by_laplace(scales: Scales, options: RunOptions) -> tuple[Catalogue, Run, Sampling]:
    target, space = LaplaceTarget(scales), scales.linear.space
    chains = Ensemble(target, options)
    chains.atlas.widths.clip(max=_KNOWN_MODELS, out=chains.atlas.widths)
    evidence = sample_with("native", chains, _aimed(options, 0.9))
    assert evidence.sample is not None
    failed = np.array(target.failed)[:, space.term_starts[:-1]]
    scales.refuse_unconverged(np.unique(failed[failed.any(axis=1)], axis=0))
    distinct, rows = distinct_models(_listed(evidence.sample))
    rough = Reweighting(evidence, space, scales.at_modes(distinct, options.n_jobs).take(rows))
    known = _catalogue(scales, evidence.table, evidence.sample, options)
    run = Run.of(rough, known.fits.take(rows))
    return known, run, judged(run, options.theta_range, _tolerance(options))


def _catalogue(
    scales: Scales, table: SizeTable, sample: ModelSample, options: RunOptions
) -> Catalogue:
    distinct, rows = distinct_models(_listed(sample))
    matter = np.pad(_matter(table, sample), (0, len(sample.best)), constant_values=1e-9)
    return scales.catalogue(distinct, options.n_jobs, np.bincount(rows, matter), options.progress)


def _tuned_quadratic(scales: Scales, options: RunOptions) -> Quadratic | None:
    """Around the full model or a likely one. None if a short run shows both to be far off."""
    if (first := Quadratic.of(scales)) is None:
        return None
    short = replace(options, draws=_PILOT_DRAWS, tolerance=None, progress=False)
    pilot = sampling.sample_models(first.problem, short)
    assert pilot.sample is not None
    models = scales.at_modes(pilot.sample.included, options.n_jobs)
    share = _matter(pilot.table, pilot.sample, least=0.0)
    second = _around(scales, models.log_weight.argmax(), models, share)
    found = [first.tuned(models, share), *([second] if second else [])]
    errors = [float(np.cov(one.errors(models), aweights=share)) ** 0.5 for one in found]
    return found[np.nanargmin(errors)] if np.nanmin(errors) <= _MOST_PILOT_ERROR else None


def _for_doubtful(
    scales: Scales, run: Run, sample: ModelSample, listed: ModelFits
) -> Quadratic | None:
    """Around the best draw of the doubtful size that matters most."""
    drawn = listed.take(np.arange(len(sample.weight)))
    share = _matter(run.table, sample) * (run.doubtful[drawn.size] + 1e-9)
    at_size = drawn.size == np.bincount(drawn.size, share).argmax()
    return _around(scales, np.where(at_size, drawn.log_weight, -np.inf).argmax(), drawn, share)


def _around(scales: Scales, row: np.intp, models: ModelFits, share: Floats) -> Quadratic | None:
    try:
        return Quadratic.around(scales, models.included[row]).tuned(models, share)
    except ValueError:  # the log posterior need not be concave there
        return None


def _listed(sample: ModelSample) -> Flags:
    """The draws, then the best models."""
    return np.vstack([sample.included, sample.best])


def _matter(table: SizeTable, sample: ModelSample, **options: float) -> Floats:
    """The most probability that each draw stands for."""
    size = sample.included.sum(axis=1)
    return importance_of(np.log(sample.weight), size, table.log_evidence, **options)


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
