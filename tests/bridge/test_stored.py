import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import betabinom, binom

from bmsbridge import BetaBinomial, Binomial, Inclusion, SizePrior, bridge, datasets
from bmsbridge.families.gaussian.g import resolve_g
from tests.live_bms import r_eval, r_object
from tests.oracles import simulated

INTERACTING = "within(datasets::attitude[1:4], `complaints#learning` <- complaints * learning)"


def call(options="", data="datasets::attitude"):
    return f"suppressWarnings(bms({data}, user.int=FALSE, {options}))".replace(", ))", "))")


def read(options="", data="datasets::attitude"):
    return bridge.read_fit(r_object(call(options, data)))


def family_of(stored):
    found = stored.prior
    return type(found.prior) if found.prior else "user-defined" if found.user_defined else None


def test_live_fit():
    stored = read('nmodel=5, fixed.reg=c("raises", "complaints")')
    assert_allclose(stored.data, datasets.load("attitude"))
    assert list(stored.data) == list(datasets.load("attitude"))
    assert stored.always == ("complaints", "raises")
    assert (stored.g, stored.heredity, stored.stored_models) == ("UIP", False, 5)
    assert read("nmodel=0").stored_models == 0


def test_data_is_what_bms_fitted():
    stored = read(data="within(datasets::mtcars[1:4], {cyl <- cyl > 4; hp[2] <- NA})")
    assert list(stored.data.index[:2]) == ["Mazda RX4", "Datsun 710"]
    assert list(stored.data["cyl"][:2]) == [1, 0]
    assert list(read(data="unname(as.matrix(datasets::attitude[1:3]))").data) == [
        "y",
        "Vbl1",
        "Vbl2",
    ]
    formula = read(data="with(datasets::mtcars, mpg ~ log(hp) * wt)")
    assert list(formula.data) == ["mpg", "log(hp)", "wt"]


def test_names_in_other_encodings():
    names = r'c("y", iconv("caf\u00e9", "UTF-8", "latin1"), "\u96ea")'
    stored = read(data=f"setNames(datasets::attitude[1:3], {names})")
    assert list(stored.data) == ["y", "café", "雪"]


@pytest.mark.parametrize(
    ("written", "ran"),
    [
        ('"fls"', "BRIC"),
        ('"RIC"', "RIC"),
        ('"HQ"', "HQ"),
        ("7.5", 7.5),
        ('"100"', "UIP"),
        ('"EBL"', "EBL"),
        ('"hyper=3"', "hyper=3"),
        ('"hyper=5"', "hyper=UIP"),
        ('"hyper=BRIC"', "hyper=BRIC"),
    ],
)
def test_the_g_that_ran(written, ran):
    stored = read(f"g={written}, nmodel=1")
    assert stored.g == ran
    assert resolve_g(stored.g, 30, 6).name == str(ran)


@pytest.mark.parametrize(
    ("options", "family", "asked"),
    [
        ('mprior="uniform"', Binomial, None),
        ('mprior="uniform", mprior.size=1', Binomial, "mprior.size=1"),
        ('mprior="fixed", mprior.size=3, fixed.reg=1:2', Binomial, None),
        ('mprior="fixed", mprior.size=9', Binomial, "mprior.size=9"),
        ("mprior.size=2, fixed.reg=3", BetaBinomial, None),
        ('mprior="dilut"', BetaBinomial, 'mprior="dilut"'),
        ('mprior="binomial"', BetaBinomial, 'mprior="binomial"'),
        ('mprior="customk", mprior.size=1:7, fixed.reg=2', SizePrior, None),
    ],
)
def test_the_size_prior_that_ran(options, family, asked):
    fit = r_object(call(options + ", nmodel=1"))
    stored = bridge.read_fit(fit)
    free, prior = 6 - len(stored.always), stored.prior.prior
    assert (type(prior), stored.prior.asked) == (family, asked)
    if family is SizePrior:
        values = binom.pmf(range(free + 1), free, 0.5) * prior.weights
        values /= values.sum()
    elif family is Binomial:
        values = binom.pmf(range(free + 1), free, prior.theta)
    else:
        values = betabinom.pmf(range(free + 1), free, prior.a, prior.b)
    assert_allclose(values, r_eval("fit$mprior.info$mp.Kdist", fit=fit)[-free - 1 :])


def test_priors_that_are_not_on_size():
    prior = read('mprior="pip", mprior.size=1:6/10, fixed.reg=2').prior
    free = datasets.load("attitude").columns.delete([0, 2])
    assert prior.prior == Inclusion(dict(zip(free, (0.1, 0.3, 0.4, 0.5, 0.6), strict=True)))
    own = read('mprior=list(mp.mode="fixed", mp.msize=3, pmp=function(ki, ...) -ki)').prior
    assert own.user_defined and own.prior is None


DILUTED = """function(ki, mdraw, ...) {
    determinant(cor(datasets::attitude[-1])[mdraw == 1, mdraw == 1, drop=FALSE])$modulus[[1]]
}"""


def posing_as(mode, log_prior=DILUTED):
    """A prior that describes itself as a fork of BMS would."""
    asked = f'origargs=list(mpmode="{mode}", mpparam=NA)'
    return f'mprior=list(mp.mode="{mode}", mp.msize=3, pmp={log_prior}, {asked})'


@pytest.mark.parametrize("nmodel", [0, 1, 64])
@pytest.mark.parametrize("mode", ["dilut", "uniform", "fixed", "random", "custom", "pip"])
def test_a_dilution_prior_is_given_no_other_name(mode, nmodel):
    family = "user-defined" if mode == "dilut" else None
    assert family_of(read(f"{posing_as(mode)}, nmodel={nmodel}")) == family


@pytest.mark.parametrize(
    "change",
    [
        f"fit$mprior.info <- {call('mprior.size=2.99')}$mprior.info",
        "fit$arguments$X.data[1, 1] <- 50",
        "fit$mprior.info$pmp <- function(...) stop('needs the fork')",
    ],
)
def test_a_prior_that_the_weights_do_not_bear_out_is_not_named(change):
    fit = r_object(f"fit <- {call()}; {change}; fit")
    assert family_of(bridge.read_fit(fit)) is None


def test_a_prior_taken_from_another_fit_does_not_bring_its_fixed_regressors():
    other = call('mprior="uniform", fixed.reg=1:2')
    assert read(f"mprior={other}$mprior.info").always == ()


PRIORS = {
    'mprior="uniform"': Binomial,
    'mprior="fixed", mprior.size=2.5': Binomial,
    'mprior="random", mprior.size=4': BetaBinomial,
    'mprior="customk", mprior.size=c(3, 1, 4, 1, 5, 9, 2)': SizePrior,
    'mprior="pip", mprior.size=6:1/7': Inclusion,
    'mprior="pip"': Inclusion,
}


@pytest.mark.parametrize(("prior", "family"), PRIORS.items())
@pytest.mark.parametrize(
    "options",
    [
        'g="BRIC", fixed.reg=c(4, 2)',
        'g="hyper", mcmc="rev.jump", burn=0, iter=200',
        'g="EBL", mcmc="bd", burn=0, iter=200',
    ],
)
def test_bms_own_priors_pass_the_check_alone_and_merged(prior, family, options):
    chain = call(f"{prior}, {options}", "datasets::attitude[c(7, 1:6)][1:12, ]")
    for code in [chain, f"c({chain}, {chain}, {chain})"]:
        assert family_of(bridge.read_fit(r_object(code))) == family


def test_bms_rounding_is_not_taken_for_another_prior():
    data = simulated(200, 4)
    data["x4"] = data["x1"] + 1e-6 * data["x4"]
    fit = r_object("bms(data, user.int=FALSE)", data=data)
    assert family_of(bridge.read_fit(fit)) == BetaBinomial


def test_merged_chains_under_a_prior_of_the_users_own():
    chain = call(posing_as("dilut"))
    assert family_of(bridge.read_fit(r_object(f"c({chain}, {chain})"))) == "user-defined"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (call(), call(data="datasets::attitude^2")),
        (call(), call(data="datasets::attitude[c(1, 7:2)]")),
        (call("g=1"), call("g=100")),
        (call('g="hyper=3"'), call('g="hyper=4"')),
        (call(), call('mprior="uniform"')),
        (call("mprior.size=2"), call("mprior.size=4")),
        (call("fixed.reg=1"), call("fixed.reg=2")),
        (call('mprior="uniform"'), call('mprior="uniform", fixed.reg=2')),
        (call(posing_as("dilut")), call(posing_as("dilut", "function(ki, ...) -ki"))),
        (call(data=INTERACTING), call('mcmc="bd.int", iter=50', INTERACTING)),
    ],
    ids=["data", "order", "g", "hyper", "family", "size", "fixed", "unfixed", "own", "heredity"],
)
def test_chains_that_differ_are_refused_in_either_order(first, second):
    for fit in r_object(f"a <- {first}; b <- {second}; list(c(a, b), c(b, a))"):
        with pytest.raises(ValueError, match="merged with c"):
            bridge.read_fit(fit)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ('g="ZS"', 'BMS has no g="ZS", and ran UIP (g = 30).'),
        ('g="100"', 'BMS took g="100" to mean UIP'),
        ("g=NA", 'BMS took g="NA" to mean UIP'),
        ('g="hyper=5"', 'BMS took g="hyper=5" to mean hyper=UIP'),
        ('g="hyper-g/n"', 'BMS took g="hyper-g/n" to mean hyper=UIP'),
        ('mcmc="bd.int", iter=20, fixed.reg=1', "BMS dropped fixed.reg"),
        ('mcmc="enum.int"', "BMS enumerated every model"),
    ],
)
def test_what_bms_replaced_is_said(options, said):
    (departure,) = read(options, INTERACTING).departures
    assert departure.startswith(said)


@pytest.mark.parametrize("g", ['"uip"', '"Hannan-Quinn"', '"hyper=3.0"', '"hyper"', '"EBL"', "5"])
def test_a_g_that_bms_followed_needs_no_word(g):
    assert read(f"g={g}, nmodel=1").departures == ()


def test_heredity_among_interactions_is_noted_as_stricter_than_that_of_bms():
    products = "cbind(mtcars[1:4], 'cyl#hp' = mtcars$wt, 'cyl#disp#hp' = mtcars$qsec)"
    assert "main effects alone" in read('mcmc="bd.int"', products).departures[0]


def test_heredity_and_fixed_regressors_only_where_they_applied():
    sampled = read('mcmc="bd.int", burn=0, iter=20, fixed.reg=1', INTERACTING)
    assert (sampled.heredity, sampled.always) == (True, ())
    assert not read('mcmc="enum.int"', INTERACTING).heredity


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("datasets::attitude", "class 'data.frame'"),
        ("zlm(datasets::attitude)", "class 'zlm'"),
        (f"local({{fit <- {call()}; fit$arguments <- NULL; fit}})", "lost its data"),
        (call("g=.gprior.eblocal.init(N=30, K=6)"), "custom g-prior"),
        (call("g=-0.5"), "g = -0.5"),
        (call("mprior.size=1.3, fixed.reg=1:2"), "mprior.size=1.3"),
        (call(data='setNames(datasets::attitude[1:3], c("y", "a", "a"))'), "named 'a'"),
    ],
    ids=["table", "zlm", "stripped", "custom g", "negative g", "size", "names"],
)
def test_refusals(code, message):
    source = r_object(code)
    with pytest.raises(ValueError, match=message):
        bridge.read_fit(source)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("fit.rds", "saveRDS(fit, path)"),
        ('it\'s "ü".RDS', 'saveRDS(fit, path, compress="xz")'),
        ("fit.RData", "save(fit, other, file=path)"),
        ("fit.RDA", 'save(fit, file=path, compress="bzip2")'),
        ("mislabelled.rds", "save(fit, file=path, ascii=TRUE)"),
        ("mislabelled.rdata", "saveRDS(fit, path, compress=FALSE)"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, code):
    r_object(f"fit <- {call('nmodel=3')}; other <- 1; {code}", path=str(tmp_path / name))
    workspace = list(r_object("ls(globalenv(), all.names=TRUE)"))
    assert bridge.read_fit(tmp_path / name).stored_models == 3
    assert list(r_object("ls(globalenv(), all.names=TRUE)")) == workspace


def test_choosing_among_several_fits(tmp_path):
    path = tmp_path / "two.RData"
    r_object(f"a <- {call('nmodel=1')}; b <- {call('nmodel=2')}; save(a, b, file=p)", p=str(path))
    assert bridge.read_fit(path, "b").stored_models == 2
    with pytest.raises(ValueError, match=r"several fits.*'a', 'b'"):
        bridge.read_fit(path)
    with pytest.raises(ValueError, match=r"no object 'c'.*'a', 'b'"):
        bridge.read_fit(path, "c")


@pytest.mark.parametrize("writer", ["saveRDS(fit, path)", "save(fit, file=path)"])
def test_damaged_files(tmp_path, writer, capfd):
    path = tmp_path / "fit.rds"
    r_object(f"fit <- {call()}; {writer}", path=str(path))
    for content in [path.read_bytes()[:2000], b"", b"y,x\n1,2\n", np.arange(99).tobytes()]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not an R data file"):
            bridge.read_fit(path)
    assert capfd.readouterr() == ("", "")


def test_sources_that_hold_no_fit(tmp_path):
    path = tmp_path / "data.RData"
    with pytest.raises(FileNotFoundError, match=r"data\.RData"):
        bridge.read_fit(path)
    r_object("x <- 1; save(x, file=path)", path=str(path))
    with pytest.raises(ValueError, match="holds no result"):
        bridge.read_fit(path)
    with pytest.raises(TypeError, match="not a dict"):
        bridge.read_fit({})
