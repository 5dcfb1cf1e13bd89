import dataclasses

import numpy as np
import pytest
from scipy import stats

from bmsbridge.engines.enumeration import plan, pruning
from bmsbridge.engines.enumeration import run as runner
from bmsbridge.engines.enumeration.picks import BEST_MODELS, DRAWS, MANY_DRAWS
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.record import BATCHES
from bmsbridge.families.gaussian.g import NO_DATA
from bmsbridge.families.gaussian.problem import fit_models
from bmsbridge.models import space
from tests.enumeration.cases import arrays, assert_identical, one_by_one, run
from tests.oracles import problem_of


@pytest.fixture(autouse=True)
def unlistable_in_several_shards(monkeypatch):
    monkeypatch.setattr(space, "MOST_LISTED_MODELS", 0)
    monkeypatch.setattr(plan, "MOST_SUFFIX_TERMS", 7)
    monkeypatch.setattr(plan, "_SHORTEST_SHARD", 0)


@pytest.fixture(
    params=[{}, {"g": "ZS", "dilution": 1.0, "max_size": 9}, {"widths": [1] * 12 + [2, 1]}], ids=str
)
def problem(request):
    return problem_of(*arrays(30, 15, noise=2, correlation=0.4), **request.param)


def test_best_models_are_the_best_of_each_size(problem):
    _, models = one_by_one(problem)
    best = fit_models(problem, run(problem).sample.best)
    assert len(np.unique(best.included, axis=0)) == len(best)
    for size in range(problem.space.max_size + 1):
        expected = np.sort(models.log_weight[models.size == size])[-BEST_MODELS:]
        np.testing.assert_allclose(np.sort(best.log_weight[best.size == size]), expected)


def test_draws_follow_each_sizes_posterior(problem):
    table, models = one_by_one(problem)
    sample = run(problem).sample
    powers = 2 ** np.arange(problem.space.n_terms)
    counts = np.bincount(sample.included @ powers, minlength=2 * powers[-1])
    counts = counts[models.included @ powers]
    expected = DRAWS * np.exp(models.log_weight - table.log_evidence[models.size])
    # Pool neighbours in the list until each cell expects enough draws for a chi-squared test.
    cells = np.unique(np.cumsum(expected) // 20, return_inverse=True)[1]
    assert stats.chisquare(np.bincount(cells, counts), np.bincount(cells, expected)).pvalue > 1e-3
    per_batch = np.bincount(sample.included.sum(axis=1) * BATCHES + sample.batch)
    assert per_batch.tolist() == [DRAWS // BATCHES] * BATCHES * (problem.space.max_size + 1)


def test_a_long_run_gets_its_many_draws_from_an_estimate_of_each_size(problem, monkeypatch):
    monkeypatch.setattr(runner, "_REPEATED_CORE_SECONDS", -1)
    table, sample = one_by_one(problem)[0], run(problem).sample
    sizes, count = sample.included.sum(axis=1), problem.space.max_size + 1
    estimate = pruning.estimated_evidence(problem)
    np.testing.assert_allclose(estimate, table.log_evidence[:count], rtol=0, atol=np.log(3))
    for size in range(count):
        own = sample.included[sizes == size]
        assert len(own) > MANY_DRAWS / count / 2
        assert np.abs(own.mean(axis=0) - table.inclusion[size]).max() < 4 * 0.5 / np.sqrt(len(own))


def test_a_single_shard_draws_fairly_with_or_without_known_totals(monkeypatch):
    monkeypatch.setattr(plan, "_SHORTEST_SHARD", 1)
    problem = problem_of(*arrays(30, 15, noise=2, correlation=0.4))
    table = one_by_one(problem)[0]
    for evidence in run(problem), runner.draw_again(problem, RunOptions(), table.log_evidence):
        sample = evidence.sample
        sizes = sample.included.sum(axis=1)
        counts = np.bincount(sizes)
        assert set(counts) in ({DRAWS}, {MANY_DRAWS // 16})
        found = np.add.reduceat(sample.included, counts.cumsum() - counts, dtype=float) / counts[0]
        errors = np.sqrt(table.inclusion * (1 - table.inclusion) / counts[0])
        assert (np.abs(found - table.inclusion) <= 4 * errors + 2 / counts[0]).all()


def test_equal_weights_still_give_distinct_best_models():
    problem = problem_of(*arrays(30, 15))
    best = run(dataclasses.replace(problem, g=NO_DATA)).sample.best
    assert len(np.unique(best, axis=0)) == len(best)
    expected = np.minimum(problem.space.size_counts, BEST_MODELS)
    np.testing.assert_array_equal(np.bincount(best.sum(axis=1)), expected)


def test_the_seed_alone_decides_the_result(problem):
    first, other = run(problem, seed=1), run(problem, seed=2)
    assert_identical(run(problem, seed=1, n_jobs=3), first)
    assert (other.sample.included != first.sample.included).any()
    np.testing.assert_array_equal(other.cross_moments, first.cross_moments)
