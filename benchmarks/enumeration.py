"""Native enumeration beside BMS. Run as ``python -m benchmarks.enumeration [--k35]``."""

import argparse
import itertools
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bmsbridge as bb
from benchmarks.timing import print_table, seconds
from tests.live_bms import r_object
from tests.oracles import simulated

# BMS at its fastest: it keeps no list of best models.
BMS_ENUMERATION = 'bms(data, nmodel=0, mcmc="enumerate", mprior="uniform", user.int=FALSE); NULL'
BMS_COVARIATES = 15
MEMORY_SCRIPT = """
import bmsbridge as bb
from tests.oracles import simulated
bb.fit(simulated(72, 30), "y", engine="native", search="enumerate")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def native(data: pd.DataFrame, repeats: int = 1, response: str = "y", **options: Any) -> float:
    """Seconds for a whole `bb.fit`, on all cores."""
    settings = {"engine": "native", "search": "enumerate", "progress": False} | options
    return seconds(partial(bb.fit, data, response, **settings), repeats)


def bms_rate(data: pd.DataFrame) -> float:
    """Models a second on the first covariates. With more, BMS is slower on each model."""
    in_r = r_object("data", data=data.iloc[:, : BMS_COVARIATES + 1])
    return 2**BMS_COVARIATES / seconds(partial(r_object, BMS_ENUMERATION, data=in_r), 2)


def against_bms(name: str, data: pd.DataFrame, sizes: list[int]) -> Iterator[list[object]]:
    theirs = bms_rate(data)
    for k in sizes:
        took = native(data.iloc[:, : k + 1], repeats=1 if k > 30 else 2)
        yield [name, len(data), k, took, 2**k / took / 1e6, theirs, 2**k / took / theirs]


def under_other_priors(data: pd.DataFrame) -> Iterator[list[object]]:
    constant = native(data, 2)
    for options in [{"g": "EBL"}, {"g": "hyper"}, {"g": "ZS"}, {"dilution": 1.0}]:
        took = native(data, 2, **options)
        yield [
            ", ".join(f"`{key}={value!r}`" for key, value in options.items()),
            took,
            took / constant,
        ]


def under_other_designs(growth: pd.DataFrame) -> Iterator[list[object]]:
    yield ["n = 38, k = 11", native(simulated(38, 11), 20)]
    yield ["n = 8, k = 60", native(simulated(8, 60))]
    yield ["datafls, k = 41, `max_size=7`", native(growth, max_size=7)]
    yield ["n = 300, k = 200, `max_size=3`", native(simulated(300, 200), max_size=3)]
    mains = [f"x{i + 1}" for i in range(8)]
    formula = "y ~ " + " + ".join([*mains, *map(":".join, itertools.combinations(mains, 2))])
    yield [
        "8 covariates and their 28 interactions, `heredity=True`",
        native(simulated(200, 8), response=formula, heredity=True),
    ]
    grouped = simulated(300, 24)
    factors = list(grouped.columns[1:])
    grouped[factors] = np.digitize(grouped[factors], [-0.5, 0.5])
    yield ["24 factors of three levels", native(grouped, categorical=factors)]
    yield [
        "n = 100,000, k = 26, correlations of 0.9999, R² near 1",
        native(simulated(100_000, 26, noise=1e-4, correlation=0.9999)),
    ]


def main(k35: bool = False) -> None:
    growth = bb.datasets.load("datafls")
    native(growth.iloc[:, :25], g="ZS")  # compile, or load the compiled code
    print_table(
        "Exact enumeration on all cores",
        ["data", "rows", "k", "s", "million models a second", "BMS, models a second", "times BMS"],
        itertools.chain(
            against_bms("datafls", growth, [20, 24, 28, 30, 35] if k35 else [20, 24, 28, 30]),
            against_bms("simulated", simulated(30, 30), [30]),
            against_bms(
                "simulated, correlations of 0.9", simulated(1000, 30, correlation=0.9), [30]
            ),
        ),
    )
    print_table(
        "Other priors, on 28 covariates of datafls",
        ["prior", "s", "times as long as constant g"],
        under_other_priors(growth.iloc[:, :29]),
    )
    print_table("Other designs", ["design", "s"], under_other_designs(growth))
    script = [sys.executable, "-c", MEMORY_SCRIPT]
    peak = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    print(f"\nPeak memory of a process that enumerates 30 covariates: {int(peak) / 1024:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--k35", action="store_true", help="also enumerate 35 datafls covariates")
    main(parser.parse_args().k35)
