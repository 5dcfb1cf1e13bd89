import numpy as np
import pytest
from scipy.special import softmax

from bmsbridge import bridge
from tests.oracles import brute_force, problem_of, simulated

G = 2.0


def arrays(rows, columns):
    values = simulated(rows, columns, noise=3, correlation=0.5).to_numpy()
    return values[:, 1:], values[:, 0]


def assert_visits(visited, included, log_weights):
    """Each model's share is within four standard errors, estimated from 40 batches."""
    hits = (visited[:, None] == included).all(axis=2)
    assert hits.any(axis=1).all()
    shares = hits.reshape(40, -1, len(included)).mean(axis=1)
    errors = shares.std(axis=0, ddof=1) / np.sqrt(40)
    assert (np.abs(shares.mean(axis=0) - softmax(log_weights)) < 4 * errors).all()


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(20, 1), (20, 3), (5, 4)],
    ids=["one term", "empty and full models", "size cap"],
)
def test_chain_visits_models_in_proportion(rows, columns):
    """BMS's own moves would bias each of these cases."""
    x, y = arrays(rows, columns)
    expected, weights = brute_force(x, y, G), 0.3 * np.arange(columns + 1)
    start = np.zeros(columns, dtype=bool)
    visited = bridge.run_chain(problem_of(x, y).space, G, weights, start, 6000, 0)
    assert_visits(visited, expected.included, expected.log_ml + weights[expected.size])


@pytest.mark.parametrize("widths", [[1, 1, 1], [2, 1, 3]])
def test_chain_obeys_every_rule(widths):
    x, y = arrays(20, 1 + sum(widths))
    requires = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 0]], dtype=bool)
    term_weights = np.array([0.5, -0.5, 1.0])
    rules = {"requires": requires, "max_size": 2, "dilution": 1.0, "term_log_weights": term_weights}
    space = problem_of(x, y, always=1, widths=widths, **rules).space
    terms = np.split(np.arange(1, x.shape[1]), np.cumsum(widths)[:-1])
    expected = brute_force(x, y, G, [0], terms, lambda m: sum(m) <= 2 and m[0] >= m[2])
    dilution = [np.linalg.slogdet(np.corrcoef(x.T)[np.ix_(m, m)])[1] for m in expected.mean != 0]
    visited = bridge.run_chain(space, G, np.zeros(4), np.array([True, False, True]), 8000, 0)
    log_weights = expected.log_ml + expected.included @ term_weights + dilution
    assert_visits(visited, expected.included, log_weights)


def test_seeds_work_within_one_second():
    space = problem_of(*arrays(30, 8)).space
    first, again, other = (
        bridge.run_chain(space, G, np.zeros(9), np.ones(8, dtype=bool), 100, seed)
        for seed in (2**70, 2**70, 2**70 + 2**32)
    )
    assert first.shape == (100, 8)
    assert first[0].sum() >= 7
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_perfect_fit_does_not_stop_the_chain():
    values = simulated(20, 6, noise=0).to_numpy()
    space = problem_of(values[:, 1:], values[:, 0]).space
    visited = bridge.run_chain(space, 20.0, np.zeros(7), np.ones(6, dtype=bool), 1000, 0)
    assert visited[:, :2].mean() > 0.99


def test_an_illegal_start_is_refused():
    space = problem_of(*arrays(5, 4)).space
    with pytest.raises(ValueError, match="legal model"):
        bridge.run_chain(space, G, np.zeros(5), np.ones(4, dtype=bool), 10, 0)
