"""Run each engine once, so that the image ships with its compiled code and font list."""

import matplotlib.font_manager  # noqa: F401

import bmsbridge as bb

data = bb.datasets.load("mtcars")
for options in [
    {"engine": "bms"},
    {"engine": "native", "search": "enumerate"},
    {"engine": "native", "search": "enumerate", "g": "hyper"},
    {"engine": "native", "search": "sample"},
]:
    fit = bb.fit(data, "mpg", **options)
    fit.bma().predict(data)
    fit.cma(theta=(0.05, 0.95)).predict(data)
