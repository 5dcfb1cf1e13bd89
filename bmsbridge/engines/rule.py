"""The rule for linear regressions: BMS or native, and enumeration or sampling."""

from collections.abc import Sequence
from typing import NamedTuple

from bmsbridge.engines import bms, enumeration
from bmsbridge.engines.options import Request
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.problem import Problem

_MOST_TERMS_FOR_BMS = 15
_MOST_FITS_FOR_BMS = 2**_MOST_TERMS_FOR_BMS


class Method(NamedTuple):
    in_bms: bool
    exact: bool


def method_for(problems: Sequence[Problem], request: Request) -> Method:
    """BMS for small spaces that it fits accurately; enumeration while that takes seconds.

    The ``problems`` have the same models, and each counts as work. The first is typical.
    """
    problem, count = problems[0], len(problems)
    models, resumable = problem.space.model_count, request.options.checkpoint is not None
    in_bms = request.engine == "bms" or (
        request.engine == "auto"
        and problem.space.n_terms <= _MOST_TERMS_FOR_BMS
        and models * count <= _MOST_FITS_FOR_BMS
        and not resumable
        and (request.search != "sample" or (problem.g.kind == CONSTANT and count == 1))
        and all(map(bms.is_surely_accurate, problems))
    )
    if request.search != "auto" or models == 1:
        return Method(in_bms, request.search != "sample" or models == 1)
    if in_bms:
        return Method(in_bms, models <= _MOST_FITS_FOR_BMS)
    return Method(in_bms, resumable or enumeration.is_quick(problem, count))
