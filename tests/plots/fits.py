"""Small fits with awkward names, shared by the tests of the plots and the report."""

import functools

import numpy as np
import pandas as pd

import bmsbridge as bb

NAMES = ["$x$", "a_b & 5%", "_hidden", "Температура", "<script>", r"$\frac{$"]
RESPONSE = "$ per $1 <b>"


@functools.cache
def table(extra=0):
    rng = np.random.default_rng(1)
    names = NAMES + [f"Long name of a covariate, number {n} of many" for n in range(extra)]
    data = pd.DataFrame(rng.normal(size=(90, len(names))), columns=names)
    data[RESPONSE] = data.iloc[:, :4] @ np.array([0.9, -0.35, 0.25, -0.2]) + rng.normal(size=90)
    return data


def native(data, response=RESPONSE, **options):
    return bb.fit(data, response, engine="native", n_jobs=1, progress=False, **options)


@functools.cache
def exact():
    return native(table())


@functools.cache
def sampled(extra=0):
    return native(table(extra), search="sample", draws=40_000)
