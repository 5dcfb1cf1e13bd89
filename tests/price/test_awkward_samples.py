import numpy as np
import pytest
from scipy import optimize, special, stats

from bmsbridge import price
from tests.price.populations import POPULATIONS, coverage

POWER = "power-exponential"


def draw(name, n=300):
    return POPULATIONS[name][0](np.random.default_rng(1), n)


def rounded_log_likelihood(y, errors, mu, scale):
    values, ties = np.unique(y, return_counts=True)
    lower, upper = values - 0.5 - (values == y.min()), values + 0.5 + (values == y.max())
    cells = errors.cdf((upper - mu) / scale) - errors.cdf((lower - mu) / scale)
    return np.log(np.maximum(cells, 1e-300)) @ ties


@pytest.mark.parametrize(
    ("family", "shape", "errors"),
    [("t", 4, stats.t(4)), (POWER, 1, stats.laplace()), (POWER, -0.9, stats.gennorm(20))],
)
def test_the_posterior_for_rounded_values_matches_a_plain_grid(family, shape, errors):
    y, mu = draw("ratings from 1 to 5", 100), np.linspace(2, 4, 161)
    scale = np.geomspace(0.5, 5, 200)[:, None, None]
    mass = special.softmax(rounded_log_likelihood(y, errors, mu[:, None], scale)).sum(axis=0)
    fit = price.location_posterior(y, family, shape=shape)
    sd = np.sqrt(mass @ (mu - mass @ mu) ** 2)
    assert (fit.mean, fit.sd) == pytest.approx((mass @ mu, sd), abs=0.01 * sd)


def test_maximum_likelihood_for_rounded_values_matches_a_plain_search():
    y = np.random.default_rng(0).standard_t(4, 300).clip(-3, 3).round()
    table = price.maximum_likelihood(y, "t")
    found = optimize.minimize(
        lambda x: -rounded_log_likelihood(y, stats.t(x[2]), *x[:2]), [0, 1, 5], method="Nelder-Mead"
    )
    assert (np.abs(table.estimate - found.x) < 0.02 * table.standard_error).all()


@pytest.mark.parametrize("name", [name for name in POPULATIONS if "rounded" in name][:2])
@pytest.mark.long
def test_rounding_gains_nothing_on_gaussian_errors(name):
    table = price.compare_errors(draw(name))
    assert (table.sd / table.sd["gaussian"]).between(0.85, 1.3).all()
    assert table["mean"].to_numpy() == pytest.approx(draw(name).mean(), abs=table.sd.min() / 2)


def test_the_unit_of_rounding_does_not_matter():
    y = draw("normal, rounded to its SD")
    inches, cm = (price.location_posterior(x, POWER, shape=1) for x in (y, 2.54 * y + 0.1))
    assert (cm.mean, cm.sd) == pytest.approx((2.54 * inches.mean + 0.1, 2.54 * inches.sd), rel=1e-4)


@pytest.mark.long
def test_intervals_keep_their_level_among_many_zeros():
    found = coverage("40% zeros, else normal", 100, 60, [POWER]).loc[POWER]
    assert found.covers > 0.8 and 0.8 < found.stated_over_actual_sd < 1.25


def test_a_heap_takes_a_beta_share_of_the_population():
    rng = np.random.default_rng(0)
    rest = rng.normal(9, 1, 40)
    fit = price.location_posterior(np.r_[rest, np.zeros(25)], POWER, shape=0)
    centre = stats.t(39, rest.mean(), stats.sem(rest)).rvs(400_000, rng)
    whole = centre * rng.beta(40, 25, centre.size)
    assert (fit.mean, fit.sd) == pytest.approx((whole.mean(), whole.std()), rel=4e-3)
    assert fit.cdf(np.quantile(whole, [0.05, 0.95])) == pytest.approx([0.05, 0.95], abs=0.01)


@pytest.mark.parametrize(
    "y",
    [
        [0] * 8 + [1, 2, 3, 4],
        [0, 1] * 30,
        [0.3, 5.3 - 5, 70.3 - 70, 900.3 - 900] * 2 + [0.1, 0.6],
        [0, 0.1 + 0.2 - 0.3] * 4 + [-1, 2],
        np.r_[np.zeros(30), np.linspace(1, 99, 60), np.full(10, 100)],
        np.log1p(np.random.default_rng(0).poisson(2, 200)),
    ],
)
@pytest.mark.long
def test_ties_alone_never_shrink_the_sd(y):
    table = price.compare_errors(y)
    assert (table.sd > 0.8 * table.sd["gaussian"]).all()


def test_the_remedy_for_two_values_works():
    with pytest.raises(ValueError, match="Use the family 'gaussian'"):
        price.maximum_likelihood([0, 1] * 30, "t")
    assert price.maximum_likelihood([0, 1] * 30, "gaussian").estimate["mu"] == pytest.approx(0.5)


@pytest.mark.long
def test_skewed_samples_get_no_price_and_symmetric_ones_do():
    table = price.compare_errors(draw("lognormal"))
    assert table.estimates.tolist() == [
        "the mean",
        "the centre of the bulk",
        "a point from the mean to the median",
    ]
    assert table[["sd_ratio", "equivalent_n"]].iloc[1:].isna().all(axis=None)
    assert coverage("lognormal", 50, 20, [POWER]).priced[POWER] <= 0.1
    assert coverage("t(3)", 50, 20, [POWER]).priced[POWER] >= 0.8
