"""Extremes of a posterior mean over a set of priors on the models. Arrays only."""
