"""Plain R and BMS as an oracle, sharing no code with the bridge."""

import warnings

import numpy as np
import pandas as pd


def r_object(code, **variables):
    """Evaluate R ``code``, in which BMS's functions and ``variables`` are visible.

    A variable may be a numeric DataFrame or array, a number, a string, a list of strings or an
    rpy2 object. Nothing is assigned in R's global environment. Pass ``user.int=FALSE`` to ``bms``.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from rpy2 import robjects

    with robjects.default_converter.context():
        scope = robjects.r('new.env(parent = asNamespace("BMS"))')
        for name, value in variables.items():
            scope[name] = _as_r(robjects, value)
        return robjects.r["eval"](robjects.r["parse"](text=code), scope)


def r_eval(code, **variables):
    """`r_object`'s result, a vector or matrix, as an array."""
    result = r_object(code, **variables)
    shape = tuple(result.do_slot("dim")) if "dim" in result.list_attrs() else -1
    return np.array(list(result)).reshape(shape, order="F")


def _as_r(robjects, value):
    if hasattr(value, "__sexp__"):
        return value
    if isinstance(value, pd.DataFrame):
        matrix = _as_r(robjects, value.to_numpy(dtype=float))
        names = robjects.StrVector([str(name) for name in value.columns])
        return robjects.r["setNames"](robjects.r["as.data.frame"](matrix), names)
    array = np.asarray(value)
    if array.dtype.kind == "U":
        return robjects.StrVector(array.ravel().tolist())
    vector = robjects.FloatVector(array.ravel(order="F").astype(float).tolist())
    return robjects.r["matrix"](vector, len(array)) if array.ndim == 2 else vector
