"""The BMS engine beside plain BMS. Run as ``python -m benchmarks.bridge``."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

import bmsbridge as bb
from benchmarks.timing import print_table, seconds
from tests.live_bms import r_object
from tests.oracles import simulated

PLAIN = 'bms(data, nmodel={}, mcmc="enumerate", mprior="uniform", user.int=FALSE); NULL'
MOST_STORED = 15  # BMS's own store takes quadratic time


def tables() -> Iterator[tuple[str, pd.DataFrame]]:
    crime = bb.datasets.load("uscrime")
    crime = crime[["y", *crime.columns.drop("y")]]
    yield "US crime", crime.iloc[:, :11]
    yield "US crime", crime.iloc[:, :14]
    yield "US crime", crime
    yield "datafls", bb.datasets.load("datafls").iloc[:, :18]
    yield "simulated", simulated(10, 14)
    yield "simulated", simulated(10_000, 12)


def measure(name: str, data: pd.DataFrame) -> list[object]:
    fit = partial(bb.fit, data, "y", engine="bms", search="enumerate", progress=False)
    models, covariates = len(fit().models()), data.shape[1] - 1
    repeats = 5 if covariates <= MOST_STORED else 2
    in_r = r_object("data", data=data)
    plain = partial(r_object, PLAIN.format(0), data=in_r)
    # R's speed drifts with the state of its heap, so the two take turns.
    turns = [(seconds(fit, 1), seconds(plain, 1)) for _ in range(repeats)]
    ours, bare = map(min, zip(*turns, strict=True))
    storing: float | str = "not run"
    if covariates <= MOST_STORED:
        storing = seconds(partial(r_object, PLAIN.format(models), data=in_r), 1) / ours
    return [name, len(data), covariates, models, ours, 1e6 * ours / models, ours / bare, storing]


def main() -> None:
    print_table(
        "Every model's likelihood and coefficients from BMS",
        [
            "data",
            "rows",
            "k",
            "models",
            "`bb.fit`, s",
            "µs a model",
            "`bb.fit` ÷ `bms(nmodel=0)`, which keeps none",
            "`bms()` keeping all ÷ `bb.fit`",
        ],
        (measure(name, data) for name, data in tables()),
    )


if __name__ == "__main__":
    main()
