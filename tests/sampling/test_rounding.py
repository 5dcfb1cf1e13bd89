"""The weights that long chains carry along, against fresh fits of the same models."""

import numpy as np
import pytest

from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import sample_models
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.families.gaussian.problem import fit_models
from tests.oracles import problem_of


def awkward_problem(seed):
    """Repeated rows, dummies, near copies or an almost perfect fit, in single or grouped terms."""
    rng = np.random.default_rng(seed)
    distinct, columns = rng.choice([7, 12, 300]), 16
    x = rng.normal(size=(distinct, columns))
    if seed % 3 == 0:
        x = (x > 0.5).astype(float)
    for copy, original in rng.choice(columns, (3, 2), replace=False):
        gap = rng.choice([0, 1e-2, 1e-4, 1e-6])
        x[:, copy] = x[:, original] + gap * rng.normal(size=distinct)
    y = x[:, :3].sum(axis=1) + rng.choice([1, 1e-3, 1e-6]) * rng.normal(size=distinct)
    rows = np.append(np.arange(distinct), rng.choice(distinct, 8))
    g = rng.choice(["UIP", "EBL", "hyper"]) if distinct > columns else "BRIC"
    widths = [1] * 8 + [2, 3, 1, 2] if seed % 2 else None
    return problem_of(x[rows], y[rows], str(g), widths=widths, dilution=rng.choice([0, 0.1]))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.long
def test_weights_stay_accurate_and_no_singular_model_is_entered(seed, monkeypatch):
    problem, kept, finish = awkward_problem(seed), [], Ensemble.finish
    monkeypatch.setattr(Ensemble, "finish", lambda self: kept.extend(self.tallies) or finish(self))
    evidence = sample_models(problem, RunOptions(draws=8000, theta_range=(0, 1)))
    assert np.isfinite(fit_models(problem, evidence.sample.included).log_weight).all()
    carried = np.array([tally.best_log_weights for tally in kept])
    models = np.array([tally.best for tally in kept])[carried > -np.inf]
    fresh = fit_models(problem, models).log_weight
    np.testing.assert_allclose(carried[carried > -np.inf], fresh, rtol=0, atol=1e-3)
