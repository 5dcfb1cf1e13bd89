"""Plots of model averages.

Each takes a result and optional ``ax``, returns the axes, and shows nothing by itself. Without
``ax`` it opens a pyplot figure that is sized for its content.
"""

from bmsbridge.plots.curves import inclusion_curve, prediction_curve, theta_support, tipping_points
from bmsbridge.plots.diagnostics import convergence
from bmsbridge.plots.distributions import coefficient_density, model_size, predictive_density
from bmsbridge.plots.forests import coefficients, comparison, inclusion, predictions
from bmsbridge.plots.images import jointness, models
from bmsbridge.plots.style import save

__all__ = [
    "coefficient_density",
    "coefficients",
    "comparison",
    "convergence",
    "inclusion",
    "inclusion_curve",
    "jointness",
    "model_size",
    "models",
    "prediction_curve",
    "predictions",
    "predictive_density",
    "save",
    "theta_support",
    "tipping_points",
]
