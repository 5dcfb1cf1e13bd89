"""The family that a regression asks for, and its shortcuts."""

from typing import Any

from bmsbridge.design.build import Regression
from bmsbridge.families.family import Family
from bmsbridge.families.gaussian.build import build_gaussian
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.shortcuts import Shortcuts
lazy from bmsbridge.families.gaussian.deletion import shortcuts as gaussian_shortcuts
lazy from bmsbridge.families.gaussian.dependent.build import build_dependent
lazy from bmsbridge.families.gaussian.dependent.deletion import shortcuts as dependent_shortcuts
lazy from bmsbridge.families.gaussian.dependent.family import Dependent
lazy from bmsbridge.families.glm.build import build_glm
lazy from bmsbridge.families.glm.deletion import shortcuts as glm_shortcuts


def with_family(regression: Regression, g: Any, collinear: str) -> tuple[Regression, Family]:
    if regression.design.outcome.family != "gaussian":
        return build_glm(regression, g, collinear)
    regression, independent = build_gaussian(regression, g, collinear)
    if regression.design.dependence is None:
        return regression, independent
    return regression, build_dependent(regression, independent)


def shortcuts(family: Any) -> Shortcuts:
    if isinstance(family, Gaussian):
        return gaussian_shortcuts(family)
    return dependent_shortcuts(family) if isinstance(family, Dependent) else glm_shortcuts(family)
