"""Every result beside sums over a naive list of models."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit, logsumexp, softmax

import bmsbridge as bb
from tests.oracles import brute_force, simulated

DATA = simulated(20, 6, seed=4, noise=1.5, correlation=0.6)
NEW = simulated(3, 6, seed=5).set_axis(["a", "b", "c"])
X, Y, NAMES = DATA.iloc[:, 1:], DATA["y"], DATA.columns[1:]
BRUTE = brute_force(X, Y, 20, always=(2,))
PRESENT = BRUTE.mean != 0
THETAS = expit(np.linspace(*logit([0.05, 0.95]), 8001))
WEIGHTS = softmax(BRUTE.log_ml + np.outer(logit(THETAS), BRUTE.size), axis=1)


@pytest.fixture(scope="module", params=["bms", "native"])
def fit(request):
    return bb.fit(DATA, "y", always="x3", engine=request.param)


def predictive(noise):
    z = (NEW[NAMES] - X.mean()).to_numpy()
    leverage = np.einsum("qi,mij,qj->mq", z, BRUTE.shrunk_inverse, z) + 1 / 20 + noise
    return stats.t(19, BRUTE.predict(NEW[NAMES]), np.sqrt(BRUTE.squares[:, None] / 19 * leverage))


def coefficient_cdf(x):
    scale = np.sqrt(np.einsum("mii->mi", BRUTE.shrunk_inverse) * BRUTE.squares[:, None] / 19)
    return np.where(
        PRESENT, stats.t.cdf((x - BRUTE.mean) / np.where(PRESENT, scale, 1), 19), x >= 0
    )


def assert_bounds(table, by_model, given=1):
    curves = WEIGHTS @ (by_model * given) / (WEIGHTS @ (given * np.ones(by_model.shape)))
    np.testing.assert_allclose(table["lower"], curves.min(axis=0), atol=2e-7)
    np.testing.assert_allclose(table["upper"], curves.max(axis=0), atol=2e-7)


def test_each_models_likelihood_coefficients_and_predictions(fit):
    models = fit.models()
    names = [tuple(NAMES[row]) for row in PRESENT]
    order = [names.index(covariates) for covariates in models["covariates"]]
    assert sorted(order) == list(range(32))
    assert models["size"].tolist() == [len(covariates) for covariates in models["covariates"]]
    np.testing.assert_allclose(models["log_marginal_likelihood"], BRUTE.log_ml[order], rtol=1e-11)
    np.testing.assert_allclose(fit.model_coefficients(), BRUTE.mean[order], atol=1e-11)
    predictions = fit.model_predictions(NEW)
    np.testing.assert_allclose(predictions, BRUTE.predict(NEW[NAMES])[order], atol=1e-11)
    assert predictions.columns.equals(NEW.index)


def test_bma_moments(fit):
    bma, weight = fit.bma(0.3), BRUTE.probabilities(0.3)
    deviation = BRUTE.mean - weight @ BRUTE.mean
    within, between = np.tensordot(weight, BRUTE.covariance, 1), deviation.T * weight @ deviation
    np.testing.assert_allclose(bma.covariance(), within + between, atol=1e-11)
    split = bma.variance_split()
    np.testing.assert_allclose(split[["within", "between"]].T, [np.diag(within), np.diag(between)])
    in_best = np.diag(BRUTE.covariance[weight.argmax()])
    np.testing.assert_allclose(
        split["ratio_to_best"], np.diag(within + between) / np.where(in_best, in_best, np.nan)
    )
    for kind, noise in [("observation", 1), ("mean", 0)]:
        each = predictive(noise)
        mean = weight @ each.mean()
        expected = [mean, np.sqrt(weight @ (each.var() + (each.mean() - mean) ** 2))]
        np.testing.assert_allclose(bma.predictive_moments(NEW, kind=kind).T, expected)
    sizes = bma.size_probabilities()
    assert sizes.index.tolist() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(
        sizes.T, [np.bincount(BRUTE.size, weight), stats.binom.pmf(range(6), 5, 0.3)]
    )
    assert bma.expected_size()["mean"] == pytest.approx(1 + weight @ BRUTE.size)


def test_best_and_median_models(fit):
    for theta in (0.1, 0.5, 0.9):
        weight, bma = BRUTE.probabilities(theta), fit.bma(theta)
        assert bma.best().covariates == tuple(NAMES[PRESENT[weight.argmax()]])
        assert bma.median().covariates == tuple(NAMES[weight @ PRESENT > 0.5])
        np.testing.assert_allclose(
            bma.best().predict(NEW), BRUTE.predict(NEW[NAMES])[weight.argmax()]
        )
    for stretches, pick in [
        (fit.cma().best_models(), "best"),
        (fit.cma().median_models(), "median"),
    ]:
        assert len(stretches) > 2
        for start, stop, covariates in stretches.itertuples(index=False):
            for theta in (start + 1e-7, stop - 1e-7):
                assert getattr(fit.bma(theta), pick)().covariates == covariates


def test_jointness(fit):
    weight, first, second = BRUTE.probabilities(0.5), PRESENT[:, 1], PRESENT[:, 4]
    both, one, other, neither = (
        weight @ (a & b) for a, b in itertools.product((first, ~first), (second, ~second))
    )
    odds = both * neither / (one * other)
    expected = {
        "joint": both,
        "ley-steel": both / (1 - neither),
        "doppelhofer-weeks": np.log(odds),
        "yule": (odds - 1) / (odds + 1),
    }
    for measure, value in expected.items():
        table = fit.bma().jointness(measure)
        assert len(table) == 10
        assert table.loc[("x2", "x5"), "jointness"] == pytest.approx(value)
    assert_bounds(fit.cma().jointness().loc[[("x2", "x5")]], 1.0 * (first & second)[:, None])


def test_bma_distributions(fit):
    bma, weight = fit.bma(0.3), BRUTE.probabilities(0.3)
    for kind, noise in [("observation", 1), ("mean", 0)]:
        ends, each = bma.predict_interval(NEW, 0.9, kind=kind), predictive(noise)
        reached = [weight @ each.cdf(ends[side].to_numpy()) for side in ("lower", "upper")]
        np.testing.assert_allclose(reached, [[0.05] * 3, [0.95] * 3], atol=1e-9)
        above = bma.exceedance(NEW, [0, 1, 2], kind=kind)["probability"]
        np.testing.assert_allclose(above, weight @ each.sf([0, 1, 2]), atol=1e-9)
    observed = np.array([0.5, -30, 400])
    expected = logsumexp(predictive(1).logpdf(observed), b=weight[:, None], axis=0)
    np.testing.assert_allclose(bma.log_score(NEW, observed)["log_score"], expected)
    positive = weight @ (1 - coefficient_cdf(0))
    np.testing.assert_allclose(bma.sign_probability()["probability"], positive, atol=1e-9)
    given = bma.sign_probability(conditional=True)["probability"]
    np.testing.assert_allclose(given, positive / (weight @ PRESENT), atol=1e-8)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_coefficient_intervals_allow_for_the_point_mass_at_zero(fit, level):
    for result, rows in [(fit.bma(0.5), WEIGHTS[[4000]]), (fit.cma(), WEIGHTS[::8])]:
        found = result.coefficient_intervals(level)
        for column, name in enumerate(NAMES):
            for side, tail, extreme in [("lower", 1 - level, np.max), ("upper", 1 + level, np.min)]:
                end = optimize.brentq(
                    lambda x, c=column, t=tail, f=extreme, w=rows: (
                        f(w @ coefficient_cdf(x)[:, c]) - t / 2
                    ),
                    -9,
                    9,
                    xtol=1e-8,
                )
                assert found.loc[name, side] == pytest.approx(end, abs=1e-5)


def test_cma_bounds_on_every_posterior_mean(fit):
    cma = fit.cma()
    assert_bounds(cma.predict(NEW), BRUTE.predict(NEW[NAMES]))
    assert_bounds(cma.inclusion(), 1.0 * PRESENT)
    assert_bounds(cma.coefficients(), BRUTE.mean)
    assert_bounds(cma.coefficients(conditional=True), BRUTE.mean, given=PRESENT)
    assert_bounds(cma.coefficients(standardized=True), BRUTE.mean * X.std().to_numpy() / Y.std())
    assert_bounds(cma.sign_probability(), 1 - coefficient_cdf(0))
    assert_bounds(cma.expected_size().to_frame().T, 1.0 + BRUTE.size[:, None])
    assert_bounds(cma.intercept().to_frame().T, BRUTE.predict(np.zeros((1, 6))))
    assert_bounds(cma.size_probabilities(), 1.0 * (BRUTE.size[:, None] == np.arange(6)))
    assert_bounds(cma.model_probabilities(4), np.eye(32)[:, np.argsort(-BRUTE.log_ml)[:4]])
    assert_bounds(cma.exceedance(NEW, 1.0), predictive(1).sf(1.0))
    assert_bounds(np.exp(cma.log_score(NEW)), predictive(1).pdf(NEW["y"].to_numpy()))
    assert_bounds(cma.predictive_density(NEW.head(1), [0.4]), predictive(1).pdf(0.4)[:, :1])
    assert cma.predict(NEW).columns.tolist() == [
        "lower",
        "upper",
        "center",
        "theta_at_lower",
        "theta_at_upper",
    ]


def test_the_interval_envelope_holds_every_priors_interval_and_is_attained(fit):
    envelope = fit.cma().predict_interval(NEW)
    for theta in np.linspace(0.05, 0.95, 10):
        own = fit.bma(theta).predict_interval(NEW)
        assert (envelope["lower"] <= own["lower"] + 1e-8).all()
        assert (envelope["upper"] >= own["upper"] - 1e-8).all()
    for side in ("lower", "upper"):
        own = fit.bma(envelope.loc["b", f"theta_at_{side}"]).predict_interval(NEW)
        assert own.loc["b", side] == pytest.approx(envelope.loc["b", side], abs=1e-7)


def test_other_ways_to_give_the_interval(fit):
    point = fit.cma(theta=(0.3, 0.3)).predict(NEW)
    np.testing.assert_allclose(point[["lower", "upper"]].T, [fit.bma(0.3).predict(NEW)] * 2)
    assert fit.cma(expected_size=(2, 5)).theta == pytest.approx((0.2, 0.8))
    size = fit.cma(theta=(0, 1)).expected_size()
    assert size.tolist() == pytest.approx([1, 6, 3.5, 0, 1])


def assert_tips_where_curves_cross_zero(table, curves, fit):
    assert table["flips"].map(len).sum() > 0
    for row, curve in zip(table.itertuples(), curves.T, strict=True):
        assert row.flips == pytest.approx(THETAS[1:][np.diff(curve > 0)], abs=3e-4)
        assert (row.verdict == "depends on the prior") == bool(row.flips)
        assert (bool(row.above) and row.above[0][0] == 0.05) == (curve[0] > 0)
        if row.flips:
            assert row.support == pytest.approx(fit.theta_support(row.flips)["support"].tolist())


def test_tipping_points_of_inclusion_and_predictions(fit):
    cma = fit.cma()
    assert_tips_where_curves_cross_zero(cma.tipping_points(0.4), WEIGHTS @ PRESENT - 0.4, fit)
    levels = cma.predict(NEW)["center"]
    curves = WEIGHTS @ BRUTE.predict(NEW[NAMES]) - levels.to_numpy()
    assert_tips_where_curves_cross_zero(cma.prediction_tipping_points(NEW, levels), curves, fit)


def test_tipping_points_of_signs():
    cars = bb.datasets.load("mtcars")
    brute, fit = (
        brute_force(cars.iloc[:, 1:], cars["mpg"], 32),
        bb.fit(cars, "mpg", engine="native"),
    )
    curves = softmax(brute.log_ml + np.outer(logit(THETAS), brute.size), axis=1) @ brute.mean
    table = fit.cma().sign_tipping_points()
    assert_tips_where_curves_cross_zero(table, curves, fit)
    assert table.loc[["wt", "qsec"], "verdict"].tolist() == ["negative", "positive"]


@pytest.mark.parametrize("engine", ["bms", "native"])
def test_theta_support_normalises_the_prior_over_legal_models(engine):
    data = simulated(8, 9)
    brute = brute_force(data.iloc[:, 1:], data["y"], 8)
    support = bb.fit(data, "y", engine=engine).theta_support(expit(np.linspace(-15, 15, 301)))
    priors = softmax(np.outer(np.log(support.index / (1 - support.index)), brute.size), axis=1)
    np.testing.assert_allclose(
        support["log_marginal_likelihood"], logsumexp(brute.log_ml, b=priors, axis=1)
    )
    np.testing.assert_allclose(support["prior_size"], priors @ brute.size)
    assert support["support"].max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("snow", [(0.6, 0.9), (0.0, 1.0), 0.7])
def test_an_interval_for_each_covariate_is_extreme_at_a_corner(fit, snow):
    cma = fit.cma({"x1": snow}, default_theta=(0.2, 0.5))
    ends = [np.broadcast_to(snow, 2), *[(0.2, 0.5)] * 4]
    rng = np.random.default_rng(0)
    thetas = np.vstack([list(itertools.product(*ends)), rng.uniform(*np.transpose(ends), (200, 5))])
    weights = np.where(BRUTE.included, thetas[:, None], 1 - thetas[:, None]).prod(axis=2) * softmax(
        BRUTE.log_ml
    )
    weights /= weights.sum(axis=1, keepdims=True)
    for table, by_model in [
        (cma.predict(NEW), BRUTE.predict(NEW[NAMES])),
        (cma.predict(DATA), BRUTE.predict(X)),
        (cma.inclusion(), PRESENT),
        (cma.coefficients(), BRUTE.mean),
        (cma.exceedance(NEW, 1.0), predictive(1).sf(1.0)),
    ]:
        means = weights @ by_model
        np.testing.assert_allclose(
            table[["lower", "upper"]].T, [means.min(0), means.max(0)], atol=1e-9
        )
    row = cma.predict_interval(NEW).loc["a"]
    assert fit.bma(row["theta_at_upper"]).predict_interval(NEW).loc["a", "upper"] == pytest.approx(
        row["upper"]
    )


def test_a_prior_on_size_is_shared_among_that_sizes_legal_models():
    data = DATA.assign(**{"x1#x2": DATA["x1"] * DATA["x2"]})
    wanted = np.arange(1, 9) / 36
    bma = bb.fit(data, "y", heredity=True, dilution=1, engine="native").bma(
        prior=bb.SizePrior(wanted)
    )
    np.testing.assert_allclose(bma.size_probabilities()["prior"], wanted)


@pytest.mark.parametrize("engine", ["bms", "native"])
def test_dilution_and_a_size_cap_combine_with_theta(engine):
    fit = bb.fit(DATA, "y", always="x3", engine=engine).refit(dilution=0.5).refit(max_size=4)
    determinants = np.array(
        [np.linalg.det(X.corr().to_numpy()[np.ix_(row, row)]) for row in PRESENT]
    )
    weights = WEIGHTS * determinants**0.5 * (BRUTE.size <= 3)
    curves = weights @ PRESENT / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        fit.cma().inclusion()[["lower", "upper"]].T, [curves.min(0), curves.max(0)], atol=1e-7
    )


def test_compare_gives_each_prior_and_their_envelope(fit):
    comparison = fit.compare(g=["UIP", 100], priors=[0.3, (0.5, 0.6)])
    other = brute_force(X, Y, 100, always=(2,))
    table = comparison.inclusion()
    assert table.shape == (6, 8)
    np.testing.assert_allclose(table["g 100, θ = 0.3"], other.probabilities(0.3) @ PRESENT)
    np.testing.assert_allclose(
        table["g UIP, θ from 0.5 to 0.6, upper"], fit.cma((0.5, 0.6)).inclusion()["upper"]
    )
    for table in (comparison.inclusion(), comparison.coefficients(), comparison.predict(NEW)):
        np.testing.assert_array_equal(table["lower"], table.iloc[:, :6].min(axis=1))
        np.testing.assert_array_equal(table["upper"], table.iloc[:, :6].max(axis=1))
    assert len(fit.compare().results) == 6


def test_fits_and_results_pickle_with_no_r_inside(fit):
    stored = pickle.dumps(fit.cma())
    assert b"rpy2" not in stored
    assert pickle.loads(stored).predict(NEW).equals(fit.cma().predict(NEW))


@pytest.mark.parametrize("rows", [200, 5000])
def test_jointness_beside_a_covariate_that_is_all_but_certain(rows):
    data = simulated(rows, 4)
    brute, bma = (
        brute_force(data.iloc[:, 1:], data["y"], rows),
        bb.fit(data, "y", engine="native").bma(),
    )
    expected = [
        np.dot(
            [1, -1, -1, 1],
            [logsumexp(brute.log_ml[a & b]) for a in (first, ~first) for b in (second, ~second)],
        )
        for first, second in itertools.combinations(brute.included.T, 2)
    ]
    np.testing.assert_allclose(bma.jointness("doppelhofer-weeks")["jointness"], expected, atol=1e-7)


def test_an_improbable_model_can_dominate_an_outliers_log_score():
    data = simulated(80, 4)
    new, brute = data.head(1).assign(x1=99.0, y=0.0), brute_force(data.iloc[:, 1:], data["y"], 80)
    z = (new - data.mean()).to_numpy()[0, 1:]
    scale = np.sqrt(brute.squares / 79 * (1 + 1 / 80 + brute.shrunk_inverse @ z @ z))
    each = stats.t.logpdf(0, 79, brute.predict(new.iloc[:, 1:])[:, 0], scale)
    found = bb.fit(data, "y", engine="native").bma().log_score(new)["log_score"]
    assert found.item() == pytest.approx(logsumexp(each, b=brute.probabilities(0.5)))


def test_compare_keeps_priors_whose_labels_are_alike(fit):
    priors = [0.30001, 0.30002, {"x2": (0.1, 0.9)}, {"x2": 0.9}]
    results = fit.compare("UIP", priors).results.values()
    assert [type(result) for result in results] == [bb.BMA, bb.BMA, bb.CMA, bb.BMA]


def test_a_covariates_own_theta_cancels_given_its_inclusion(fit):
    limit, inside = (fit.cma({"x2": (low, 0.5)}).coefficients(conditional=True) for low in (0, 0.2))
    assert limit.loc["x2", "lower"] == pytest.approx(inside.loc["x2", "lower"])
