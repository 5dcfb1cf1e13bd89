import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bmsbridge import price
from bmsbridge.price.location import families
from tests.live_bms import r_eval

POWER = "power-exponential"
T_TABLE = {2.1: 0.2799, 2.5: 0.5606, 3: 0.7071, 4: 0.8367, 5: 0.8944, 6: 0.9258, 7: 0.9449}
T_TABLE |= {8: 0.9574, 10: 0.9723, 20: 0.9928}
POWER_TABLE = {-0.9: 0.3943, -0.8: 0.5609, -0.6: 0.7796, -0.4: 0.9108, -0.2: 0.9796, 0: 1}
POWER_TABLE |= {0.2: 0.9829, 0.4: 0.9376, 0.6: 0.8721, 0.8: 0.7934, 1: 0.7071}


@pytest.fixture
def nb10(shared_data):
    return pd.read_csv(shared_data / "nb10.csv")["micrograms_below_10g"]


@pytest.mark.parametrize(("family", "table"), [("t", T_TABLE), (POWER, POWER_TABLE)])
def test_multiplier_tables(family, table):
    assert {s: price.sd_multiplier(family, s) for s in table} == pytest.approx(table, abs=1e-4)


@pytest.mark.parametrize(
    ("density", "multiplier"),
    [
        (stats.t(2.1), (2.1 * 3.1 / 5.1 / 0.1) ** -0.5),
        (stats.norm(404, 0.1), 1),
        (stats.laplace(3, 1e-3), 0.5**0.5),
        (stats.logistic(1e6, 1), 3 / math.pi),
        (stats.norm(9.80665, 1e-6), 1),
        (stats.gennorm(20), price.sd_multiplier(POWER, -0.9)),
        (stats.gamma(3), 3**-0.5),
        (lambda x: 7 * np.exp(-x) / (1 + np.exp(-x)) ** 2, 3 / math.pi),
        (stats.uniform(), 0),
        (stats.gamma(2), 0),
    ],
)
def test_multiplier_of_any_density(density, multiplier):
    assert price.sd_multiplier(density) == pytest.approx(multiplier, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("t", 2), "above 2"),
        (("t",), "must be a number"),
        ((POWER, -1), "above -1"),
        (("gaussian", 3), "no shape"),
        (("student", 3), "Choose from"),
        ((stats.cauchy(),), "no finite variance"),
        ((stats.t(2),), "no finite variance"),
        ((stats.norm().logpdf,), "not its logarithm"),
        ((lambda x: math.exp(-x * x),), "NumPy"),
    ],
)
def test_bad_families_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        price.sd_multiplier(*arguments)


@pytest.mark.parametrize(
    ("family", "shape", "mean", "sd", "between", "within"),
    [
        ("gaussian", None, 404.59, 0.6533, 0, 0.6533**2),
        ("t", None, 404.282, 0.4680, 0.00065, 0.21840),
        ("t", (2, 12), 404.297, 0.4708, 0.00096, 0.22068),
        (POWER, None, 404.341, 0.5367, 0.00037, 0.28768),
    ],
)
def test_nb10_posteriors(nb10, family, shape, mean, sd, between, within):
    fit = price.location_posterior(nb10, family, shape=shape)
    assert (fit.mean, fit.sd) == pytest.approx((mean, sd), abs=1e-3)
    assert (fit.between, fit.within) == pytest.approx((between, within), rel=2e-4, abs=1e-5)


def test_nb10_price_and_maximum_likelihood(nb10):
    fit, table = price.location_posterior(nb10), price.maximum_likelihood(nb10)
    assert fit.sd_ratio == pytest.approx(0.716, abs=1e-3)
    assert fit.equivalent_n == pytest.approx(100 / 0.7164**2, rel=1e-3)
    assert price.location_posterior(nb10, shape=(2, 1e8)).sd == pytest.approx(0.496, abs=1e-3)
    assert table.estimate.tolist() == pytest.approx([404.278, 3.700, 3.008], abs=1e-3)
    assert table.standard_error[["mu", "k"]].tolist() == pytest.approx([0.4614, 0.862], abs=1e-3)
    beta = price.maximum_likelihood(nb10, POWER).loc["beta"]
    assert beta.estimate == 1 and beta.at_boundary and np.isnan(beta.standard_error)


@pytest.mark.parametrize(
    ("family", "prior", "expected"),
    [
        ("gaussian", None, (20.93, 10.53, 0, 110.81)),
        (POWER, None, (22.26, 10.12, 20.64, 81.84)),
        (POWER, lambda beta: (1 - beta**2) ** 2, (21.66, 10.42, 14.63, 93.93)),
        ("t", None, (25.66, 8.96, 1.98, 78.25)),
    ],
)
def test_darwin_posteriors(family, prior, expected):
    fit = price.location_posterior(price.darwin(), family, prior=prior)
    assert (fit.mean, fit.sd, fit.between, fit.within) == pytest.approx(expected, abs=0.01)


def test_darwin_variance_exceeds_the_gaussians_only_for_some_shapes():
    fits = [price.location_posterior(price.darwin(), POWER, shape=b) for b in (-0.6, -0.3, 0.05)]
    assert [fit.sd_ratio > 1 for fit in fits] == [False, True, False]
    assert fits[1].sd == pytest.approx(11.43, abs=0.01)


@pytest.mark.parametrize(
    ("family", "low", "high"), [("t", 3, 5), ("t", 4.5, 4.6), ("t", 2, 30), (POWER, 0.1, 0.12)]
)
def test_a_uniform_prior_is_the_same_as_its_range(family, low, high):
    ranged = price.location_posterior(price.darwin(), family, shape=(low, high))
    given = price.location_posterior(price.darwin(), family, prior=stats.uniform(low, high - low))
    assert (given.mean, given.sd) == pytest.approx((ranged.mean, ranged.sd), rel=1e-6)


def test_a_wild_outlier_does_not_make_the_other_values_ties():
    far, wild = (price.location_posterior([*price.darwin(), x], shape=3) for x in (1e8, 1e20))
    assert (wild.mean, wild.sd) == pytest.approx((far.mean, far.sd), rel=1e-4)


def test_darwins_data_are_those_of_r():
    assert price.darwin().tolist() == r_eval("boot::darwin$y").tolist()


@pytest.mark.parametrize("n", [4, 30, 20_000])
def test_gaussian_posterior_is_students_t(n):
    y = np.random.default_rng(n).normal(5, 2, n)
    fit, exact = price.location_posterior(y, "gaussian"), stats.t(n - 1, y.mean(), stats.sem(y))
    assert (fit.sd, fit.gaussian_sd) == pytest.approx((exact.std(),) * 2, rel=1e-5)
    assert fit.interval(0.95) == pytest.approx(exact.interval(0.95), abs=1e-4 * fit.sd)
    assert fit.pdf(y.mean() + fit.sd) == pytest.approx(exact.pdf(y.mean() + fit.sd), rel=1e-4)


def test_t_posterior_matches_a_plain_grid():
    y, mu = price.darwin().to_numpy(), np.linspace(-60, 110, 341)
    scale = np.geomspace(3, 300, 60)[:, None, None]
    mass = special.softmax(stats.t.logpdf(y, 4, mu[:, None], scale).sum(axis=2)).sum(axis=0)
    fit = price.location_posterior(y, shape=4)
    assert fit.mean == pytest.approx(mass @ mu, abs=1e-3)
    assert fit.cdf(mu + 0.25) == pytest.approx(mass.cumsum(), abs=2e-4)


@pytest.mark.parametrize("family", ["t", POWER])
def test_merging_close_values_changes_nothing_visible(family, monkeypatch):
    y = np.random.default_rng(0).standard_t(3, 6000)
    shape = 3 if family == "t" else 1
    assert families.FAMILIES[family].standardise(y).values.size < 5500
    merged = price.location_posterior(y, family, shape=shape)
    monkeypatch.setattr(families, "_EXTREMES_KEPT", y.size)
    exact = price.location_posterior(y, family, shape=shape)
    assert (merged.mean, merged.sd) == pytest.approx((exact.mean, exact.sd), abs=1e-3 * exact.sd)


def test_power_exponential_estimates_match_scipy_and_their_errors_the_theory():
    y = stats.gennorm(3, 10, 2).rvs(2000, np.random.default_rng(1))
    power, centre, width = stats.gennorm.fit(y)
    table = price.maximum_likelihood(y, POWER)
    expected = [centre, width / 2 ** (1 / power), 2 / power - 1]
    assert table.estimate.tolist() == pytest.approx(expected, abs=1e-3)
    posterior = price.location_posterior(y, POWER)
    beta, weight = posterior.by_shape.beta, posterior.by_shape.probability
    beta_sd = math.sqrt(weight @ (beta - weight @ beta) ** 2)
    errors = table.standard_error[["mu", "beta"]].tolist()
    assert errors == pytest.approx([posterior.sd, beta_sd], rel=0.03)


def test_light_tails_send_the_shapes_to_their_limits():
    y = np.linspace(0, 1, 20)
    assert price.maximum_likelihood(y, "t").estimate["k"] == math.inf
    assert price.maximum_likelihood(y, POWER).estimate["beta"] == -1


@pytest.mark.parametrize(
    ("shift", "stretch", "family"),
    [(1e6, 1e-3, "t"), (-1e6, 1e-3, POWER), (-3, 1e6, "t"), (0, 1e6, POWER)],
)
def test_units_do_not_matter(shift, stretch, family):
    plain = price.location_posterior(price.darwin(), family)
    moved = price.location_posterior(shift - stretch * price.darwin(), family)
    assert (shift - moved.mean) / stretch == pytest.approx(plain.mean, abs=1e-4)
    assert moved.sd_ratio == pytest.approx(plain.sd_ratio, rel=1e-5)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, 3], {}, "too few"),
        ([2, 2, 2, 2], {}, "identical"),
        ([0.3, 0.1 + 0.2, 5.3 - 5, 0.3], {"family": "gaussian"}, "identical"),
        ([1, 2, 3, 5], {"prior": stats.uniform(0, 2)}, "no mass on k"),
        (pd.Series([1, None, 3, 4, 5], name="mass"), {}, "'mass' has missing values.*row 1"),
        (np.ma.array([1, 2, 3, 4, 5], mask=[0, 1, 0, 0, 0]), {}, "missing values"),
        ([1, 2, 3, math.inf], {}, "infinite"),
        ([1, 2, "n/a", 4], {}, "not numbers.*'n/a'"),
        (np.ones((5, 2)), {}, "Pick a column"),
        ([1, 2, 3, 5], {"shape": 2}, "above 2"),
        ([1, 2, 3, 5], {"shape": (1, 5)}, "at least 2"),
        ([1, 2, 3, 5], {"shape": (2, math.inf)}, "improper"),
        ([1, 2, 3, 5], {"prior": lambda k: 1}, "improper"),
        ([1, 2, 3, 5], {"prior": lambda k: 1, "shape": 3}, "fixed"),
    ],
)
def test_bad_samples_and_priors_are_refused(y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        price.location_posterior(y, **options)
