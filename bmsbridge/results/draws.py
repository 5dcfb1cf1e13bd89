"""Draws from the posterior, in the layout that ArviZ reads."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bmsbridge import checks
from bmsbridge.design.labelled import Design
from bmsbridge.design.rows import Rows
from bmsbridge.posterior.averaging import Averager
from bmsbridge.version import __version__

_CHAINS = 4  # the draws are independent, but ArviZ's diagnostics want several
_MOST_CELLS = 2**26


def draw_tree(
    design: Design,
    averager: Averager,
    rows: Rows,
    index: pd.Index,
    observed: Any,
    draws: int,
    seed: int,
) -> xr.DataTree:
    """``observed`` is the response if ``rows`` are the fitted ones, and otherwise None."""
    each = -(-checks.whole_number("draws", draws, 1) // _CHAINS)
    width = len(rows.x) + len(design.column_index)
    if _CHAINS * each * width > _MOST_CELLS:
        raise ValueError(
            f"{draws:,} draws of {width:,} coefficients and rows need too much memory. Ask for at "
            f"most {_MOST_CELLS // width:,} draws, or for fewer rows."
        )
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    drawn = averager.search.family.draw(averager, _CHAINS * each, rows, rng)
    family, order = averager.search.family, rng.permutation(_CHAINS * each)
    coordinates = {
        "column": design.column_index,
        "covariate": design.term_index,
        "row": index,
    }

    def group(**variables: tuple[Any, ...]) -> xr.Dataset:
        data = {
            name: (
                ("chain", "draw", *axes),
                values[order].reshape(_CHAINS, each, *values.shape[1:]),
            )
            for name, (values, *axes) in variables.items()
        }
        used = {axis: _labels(coordinates[axis]) for axes, _ in data.values() for axis in axes[2:]}
        made_by = {"inference_library": "bmsbridge", "inference_library_version": __version__}
        return xr.Dataset(data, {"chain": range(_CHAINS), "draw": range(each), **used}, made_by)

    parameters: dict[str, tuple[Any, ...]] = {
        "coefficient": ((drawn.coefficients * family.units)[:, design.column_positions], "column"),
        "included": (design.all_terms(drawn.included).astype(np.int8), "covariate"),
    }
    if not design.fixed_effects:
        parameters["intercept"] = (drawn.intercept,)
    if drawn.dispersion is not None:
        parameters[design.outcome.traits.dispersion] = (drawn.dispersion,)
    names = design.dependence.correlations if design.dependence else ()
    parameters |= {name: (one,) for name, one in zip(names, drawn.correlations.T, strict=True)}
    groups = {"posterior": group(**parameters)}
    if len(rows.x):
        predicted = group(mean=(drawn.mean, "row"), observation=(drawn.observation, "row"))
        groups["predictions" if observed is None else "posterior_predictive"] = predicted
    if observed is not None:
        seen = {"observation": ("row", observed)}
        groups["observed_data"] = xr.Dataset(seen, {"row": _labels(index)})
    return xr.DataTree.from_dict(groups)


def _labels(index: pd.Index) -> np.ndarray:
    """NetCDF holds numbers and text."""
    return index.to_numpy() if index.dtype.kind in "if" else np.array([*map(str, index)], str)
