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
