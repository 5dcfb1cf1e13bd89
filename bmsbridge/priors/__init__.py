"""Priors on the coefficients (g) and on the models."""
