"""How each family's time and memory grow with covariates and rows, and what each call then costs.

Name tables to print only those: ``python -m benchmarks.scaling rows calls``.
"""

import itertools
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import bmsbridge as bb
from benchmarks.features import draw, measure
from benchmarks.timing import print_table, seconds
from tests.oracles import simulated

FAMILIES = {
    "linear": "gaussian",
    "logistic": "binomial",
    "Poisson": "poisson",
    "negative binomial": "negative-binomial",
}
KINDS = {
    name + suffix: {"family": family} | groups
    for name, family in FAMILIES.items()
    for suffix, groups in (("", {}), (", groups", {"groups": "site"}))
}
CALLS = [
    "fit.bma().coefficients()",
    "fit.bma().covariance()",
    "fit.bma().jointness()",
    "fit.bma().draws(new)",
    "fit.bma().model_table()",
    "fit.bma().calibration()",
    "fit.cma().residuals()",
    "fit.cma().jointness()",
    "fit.cma().predict(new)",
    "fit.cma().predict_interval(new)",
    "fit.cma().log_score(new)",
    "fit.cma().coefficient_intervals()",
    "fit.cma().coefficient_density('x2')",
    "fit.cma().sign_probability(conditional=True)",
    "fit.cma().evidence()",
    "fit.cma().any_of(['x4', 'x5'])",
    "fit.cma().effect('x1')",
    "fit.cma().difference(new, new.head(1))",
    "repr(fit.cma())",
    "bb.paper_table(fit.bma())",
    "draw(bb.plots.tipping_points, fit.cma())",
    "fit.save(folder / 'fit')",
    "bb.load(folder / 'fit')",
]
_TOO_LONG = 30  # seconds, after which a sweep leaves a kind
_SHOWN = 5, 10, 15, 20, 25, 30, 40, 60
# Counts of covariates on either side of each change of method, at 200 rows.
_SWITCHES = {
    "linear": (16, 17, 21, 31, 32, 33),
    "linear, groups": (12, 13, 14, 21),
    "other": (7, 8, 11, 12, 13, 19, 21),
    "other, groups": (6, 7, 8, 18, 19),
}


def table(kind, rows, k):
    """Correlated covariates, of which three have effects, and sites of ten rows or fewer."""
    rng, options = np.random.default_rng([rows, k]), KINDS[kind]
    data = simulated(rows, k, seed=rows + k, correlation=0.3)
    signal = data[["x1", "x2", "x3"]] @ [0.6, -0.4, 0.2]
    if "groups" in options:
        data["site"] = np.arange(rows) % max(rows // 10, 5)
        signal += rng.normal(0, 0.6, rows)[data["site"]]
    responses = {
        "gaussian": lambda: rng.normal(signal),
        "binomial": lambda: rng.binomial(1, expit(signal)),
        "poisson": lambda: rng.poisson(np.exp(signal)),
        "negative-binomial": lambda: rng.poisson(np.exp(signal) * rng.gamma(2, 0.5, rows)),
    }
    return data.assign(y=responses[options["family"]]())


def fitted(kind, data, **options):
    return bb.fit(data, "y", progress=False, **KINDS[kind], **options)


def analysis(kind, data, rows=20, **options):
    fitted(kind, data, **options).cma().predict_interval(data.head(rows))


def timed(job):
    once = seconds(job, 1)
    return min(once, seconds(job, 1)) if once < 1 else once


def covariates():
    def row(kind):
        times, like = {}, "other, groups" if "groups" in KINDS[kind] else "other"
        for k in 5, 12, 21:  # which compiles each method
            analysis(kind, table(kind, 200, k))
        for k in sorted({*_SHOWN, *_SWITCHES.get(kind, _SWITCHES[like])}):
            times[k] = timed(partial(analysis, kind, table(kind, 200, k)))
            if times[k] > _TOO_LONG:
                break
        step, at = max(
            ((times[b] / times[a]) ** (1 / (b - a)), b) for a, b in itertools.pairwise(times)
        )
        return *(times.get(k, "not run") for k in _SHOWN), f"{step:.1f}, to {at}"

    print_table(
        "A fit of 200 rows, and CMA intervals for 20: seconds",
        ["covariates", *map(str, _SHOWN), "worst step"],
        ((kind, *row(kind)) for kind in KINDS),
    )


def rows():
    counts = 20, 200, 2000, 20_000, 200_000, 1_000_000

    def row(kind):
        times = []
        analysis(kind, table(kind, 200, 8))
        for before, count in itertools.pairwise([0, *counts]):
            if times and times[-1] * count / before > _TOO_LONG:
                break
            job = partial(analysis, kind, table(kind, count, 8))
            times.append(timed(job))
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return *times, *["not run"] * (len(counts) - len(times)), peak

    print_table(
        "A fit of 8 covariates, and CMA intervals for 20 rows: seconds",
        ["rows", *(f"{count:,}" for count in counts), "peak MB"],
        ((kind, *row(kind)) for kind in KINDS),
    )


def around_20():
    def row(g):
        small = [
            seconds(partial(analysis, "linear", table("linear", 200, k), 200, g=g), 3)
            for k in (20, 21)
        ]
        data = table("linear", 200, 20)
        names = {"fit": fitted("linear", data, g=g), "new": data.sample(200)}
        peak = measure("fit.cma().predict_interval(new)", names)[1]
        return g, *small, small[0] / small[1], peak

    print_table(
        "A fit, and CMA intervals for 200 rows",
        ["g", "k = 20, s", "k = 21, s", "ratio", "peak MB"],
        map(row, ("UIP", "EBL", "hyper", "ZS")),
    )


def calls():
    with tempfile.TemporaryDirectory() as scratch:
        spaces = []
        for number, kind in enumerate(KINDS):
            data, folder = table(kind, 900, 32), Path(scratch, str(number))
            folder.mkdir()
            names = {"bb": bb, "draw": partial(draw, folder), "folder": folder}
            spaces.append(names | {"fit": fitted(kind, data), "new": data.head(100)})

        def row(code):
            times, peaks = zip(*(measure(code, names) for names in spaces), strict=True)
            return f"`{code}`", *times, max(peaks)

        print_table(
            "After a fit of 900 rows and 32 covariates, with 100 rows to predict: milliseconds",
            ["call", *KINDS, "peak MB"],
            map(row, CALLS),
        )


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", bb.ExtrapolationWarning)
    for part in covariates, rows, around_20, calls:
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
