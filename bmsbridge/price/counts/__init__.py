"""Counts: Poisson, random-effects Poisson and Dirichlet-process mixture models."""
