"""What callers rely on besides accuracy: repeatability, the sample of models, and refusals."""

import _thread
import threading
from dataclasses import astuple
from functools import partial

import numpy as np
import pytest

from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import driver, ensemble, sample_models
from bmsbridge.families.gaussian.problem import fit_models
from tests.oracles import problem_of
from tests.sampling.test_against_exact import data, dependent_columns, exact_table

sample_models_in_bms = partial(sample_models, in_bms=True)


def arrays(evidence):
    return [*astuple(evidence.table), *astuple(evidence.sample)]


def test_the_seed_decides_the_answer_and_the_threads_do_not(monkeypatch):
    monkeypatch.setattr(ensemble, "_THREADED_WORK", 0)
    problem = problem_of(*data(30, 14))
    one, two, other = (
        sample_models(problem, RunOptions(seed=seed, n_jobs=n_jobs, tolerance=0.01))
        for seed, n_jobs in [(3, 1), (3, 2), (4, 1)]
    )
    np.testing.assert_equal(arrays(one), arrays(two))
    assert not np.array_equal(one.table.mean, other.table.mean)


def test_bms_chains_repeat_with_the_seed(monkeypatch):
    monkeypatch.setattr(driver, "_BURN_IN", 64)
    problem = problem_of(*data(30, 6))
    first, second = (sample_models_in_bms(problem, RunOptions(draws=300)) for _ in range(2))
    np.testing.assert_equal(arrays(first), arrays(second))


def test_the_sample_represents_each_size_and_the_best_models_are_the_best():
    problem = problem_of(*data(30, 12, correlation=0.5))
    evidence = sample_models(problem, RunOptions(draws=30_001))
    sample, exact = evidence.sample, exact_table(problem)
    assert evidence.sampling.draws == round(sample.weight.sum()) == 30_001
    assert set(sample.batch) == set(range(len(evidence.sampling.replicates)))
    sizes = sample.included.sum(axis=1)
    assert set(sizes) == set(np.flatnonzero(np.isfinite(evidence.table.log_evidence)))
    assert len(np.unique(sample.best, axis=0)) == len(sample.best)
    everything, best = (
        fit_models(problem, one) for one in (problem.space.all_models(), sample.best)
    )
    for size in range(2, 12):
        rows = sizes == size
        share = np.average(sample.included[rows], axis=0, weights=sample.weight[rows])
        np.testing.assert_allclose(share, exact.inclusion[size], atol=0.08)
        found, right = (
            np.sort(one.log_weight[one.size == size])[-5:] for one in (best, everything)
        )
        np.testing.assert_allclose(found, right)


def test_supported_range_is_what_the_draws_reach():
    strong = problem_of(*data(300, 12, noise=0.1))
    low, high = sample_models(strong, RunOptions(theta_range=(0.3, 0.7))).sampling.theta_range
    assert 0 < low <= 0.3 and high >= 0.7
    everywhere = sample_models(strong, RunOptions(theta_range=(0, 1), tolerance=0.01))
    assert everywhere.sampling.theta_range == (0, 1)
    assert np.isfinite(everywhere.table.log_evidence).all()
    few = sample_models(problem_of(*data(100, 40)), RunOptions(draws=100)).sampling
    assert not few.converged
    assert few.theta_range[1] - few.theta_range[0] < 0.5


def test_ctrl_c_stops_the_threads():
    sample_models(problem_of(*data(30, 5)), RunOptions(draws=100))  # compiles
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        sample_models(problem_of(*data(60, 30)), RunOptions(draws=10**8, progress=False))


@pytest.mark.parametrize(
    ("sample", "problem", "options", "message"),
    [
        (sample_models, problem_of(*data(30, 5)), {"draws": 10}, "draws must be at least 64"),
        (sample_models, problem_of(np.ones((9, 4)), range(9), always=1), {}, "`always`"),
        (sample_models_in_bms, problem_of(*data(30, 5), "EBL"), {}, "g='EBL'.*native"),
        (sample_models_in_bms, problem_of(*data(30, 5), "hyper"), {}, "g='hyper=UIP'.*native"),
        (sample_models_in_bms, dependent_columns(), {}, "constant.*native"),
    ],
)
def test_refusals_name_the_cause(sample, problem, options, message):
    with pytest.raises(ValueError, match=message):
        sample(problem, RunOptions(**options))
