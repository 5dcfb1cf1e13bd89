"""The price of model uncertainty (Draper, Krnjajić and Kottas, ISBA 2008). None of it needs R.

Equation numbers are those of the talk.
"""

from bmsbridge.price.counts.comparison import TwoSampleFit, compare_count_models, fit_two_samples
from bmsbridge.price.counts.fit import Band, CountFit, fit_counts
from bmsbridge.price.counts.predictive import CountPredictive
from bmsbridge.price.counts.priors import CountPrior, Gamma, HalfT, InverseGamma, Normal
from bmsbridge.price.darwin import darwin
from bmsbridge.price.location.information import fisher_information, sd_multiplier
from bmsbridge.price.location.likelihood import maximum_likelihood
from bmsbridge.price.location.posterior import LocationPosterior, compare_errors, location_posterior
from bmsbridge.price.replication.run import replicate
from bmsbridge.price.validation.calibration import Calibration, calibrate
from bmsbridge.price.validation.forecasts import ModelAverage
from bmsbridge.price.validation.learning import DataEquivalence, data_equivalence, learning_curves
from bmsbridge.price.validation.sizes import three_way_sizes
from bmsbridge.price.validation.three_way import ThreeWayResult, best_of, three_way_cv

__all__ = [
    "Band",
    "Calibration",
    "CountFit",
    "CountPredictive",
    "CountPrior",
    "DataEquivalence",
    "Gamma",
    "HalfT",
    "InverseGamma",
    "LocationPosterior",
    "ModelAverage",
    "Normal",
    "ThreeWayResult",
    "TwoSampleFit",
    "best_of",
    "calibrate",
    "compare_count_models",
    "compare_errors",
    "darwin",
    "data_equivalence",
    "fisher_information",
    "fit_counts",
    "fit_two_samples",
    "learning_curves",
    "location_posterior",
    "maximum_likelihood",
    "replicate",
    "sd_multiplier",
    "three_way_cv",
    "three_way_sizes",
]
