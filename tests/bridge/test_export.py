import numpy as np
import pytest
from numpy.testing import assert_allclose

from bmsbridge import Binomial, bridge, datasets
from bmsbridge.bridge import session
from tests.live_bms import r_eval, r_object
from tests.oracles import brute_force, simulated


def inclusion(fit):
    return r_eval("coef(fit, order.by.pip=FALSE)[, 'PIP']", fit=fit)


def test_published_attitude_values():
    data = datasets.load("attitude")
    published = [0.99971415, 0.09267430, 0.23916017, 0.09089754, 0.08273046, 0.10625062]
    assert_allclose(inclusion(bridge.make_fit(data, "rating", theta=1 / 3)), published, atol=5e-9)
    fixed = bridge.make_fit(data, "rating", always=["complaints", "learning"])
    assert_allclose(inclusion(fixed), [1, 0.1913388, 1, 0.1583504, 0.1550556, 0.287804], atol=5e-8)


@pytest.mark.parametrize(("rows", "columns", "always"), [(20, 4, 1), (8, 6, 1), (4, 11, 0)])
def test_bms_predicts_from_every_legal_model(rows, columns, always):
    data = simulated(rows, columns)
    x = data.drop(columns="y")
    fit = bridge.make_fit(
        data.iloc[:, [*range(1, columns + 1), 0]], "y", 9, x.columns[:always], theta=0.2
    )
    expected = brute_force(x, data["y"], 9, always=range(always))
    predictions = expected.probabilities(0.2) @ expected.predict(x.to_numpy())
    assert_allclose(r_eval("predict(fit)", fit=fit), predictions, atol=1e-10)
    assert bridge.read_fit(fit).stored_models == len(expected.size)


def test_names_stay_text_and_survive_the_round_trip(tmp_path):
    names = ["y y", '"); stop("run', "`a` + b", "höhe", "a#b"]
    data = simulated(20, 4).set_axis(names, axis=1).rename(index="row {}".format)
    fit = bridge.make_fit(data, "y y", "BRIC", ["höhe"], theta=0.25, nmodel=3)
    path = str(tmp_path / "fit.rds")
    r_object(
        "grDevices::pdf(NULL); image(fit); grDevices::dev.off(); saveRDS(fit, p)", fit=fit, p=path
    )
    stored = bridge.read_fit(path)
    assert stored.data.equals(data)
    assert (stored.g, stored.always, stored.heredity) == ("BRIC", ("höhe",), False)
    assert (stored.prior.prior, stored.stored_models) == (Binomial(0.25), 3)


def test_the_shift_that_bms_0_3_7_stores_is_undone():
    fit = bridge.make_fit(simulated(20, 4), "y")
    code = """weights <- fit$topmod$lik() - 7
        fit$topmod$lik <- function() weights
        fit$info$log.mid.lik <- sum(fit$info$log.mid.lik, 7)
        fit"""
    plain, shifted = (session.call("audit_fit", fit=one) for one in (fit, r_object(code, fit=fit)))
    assert_allclose(shifted["log_bayes_factor"], plain["log_bayes_factor"], atol=1e-12)


def test_sampling_is_seeded():
    data = simulated(40, 16)
    first, again, other = (
        inclusion(bridge.make_fit(data, "y", nmodel=5, draws=200, seed=seed)) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("g", ["UIP", "EBL", "hyper=3"])
def test_sampling_under_heredity_stores_each_models_own_likelihood(g):
    data = simulated(30, 3, noise=3).assign(**{"x1#x2": lambda d: d.x1 * d.x2})
    code = "cbind(t(fit$topmod$bool_binary()), fit$topmod$lik(), t(fit$topmod$betas()))"
    plain = r_object('bms(data, g=g, mprior="uniform", user.int=FALSE)', data=data, g=g)
    exact = {tuple(row[:4]): row[4:] for row in r_eval(code, fit=plain)}
    for seed in range(4):
        fit = bridge.make_fit(data, "y", g, heredity=True, draws=150, seed=seed)
        assert bridge.read_fit(fit).heredity
        for row in r_eval(code, fit=fit):
            assert row[3] <= min(row[:2])
            assert_allclose(row[4:], exact[tuple(row[:4])], atol=1e-9)


@pytest.mark.parametrize(("rows", "columns", "noise"), [(100, 4, 0.05), (2000, 4, 1), (10, 7, 1)])
def test_hyper_g_that_bms_gets_wrong_is_refused(rows, columns, noise):
    with pytest.raises(ValueError, match="overflow or lose their accuracy"):
        bridge.make_fit(simulated(rows, columns, noise=noise), "y", "hyper=3")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (1, {}, "at least two covariates"),
        (2, {"always": ["x1", "x2"]}, "not always included"),
        (3, {"g": "ZS"}, "Zellner-Siow"),
        (3, {"theta": 1}, "theta"),
        (3, {"heredity": True}, "named like 'a#b'"),
        (3, {"heredity": True, "always": ["x1"]}, "cannot combine"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(ValueError, match=message):
        bridge.make_fit(simulated(20, columns), "y", **options)
