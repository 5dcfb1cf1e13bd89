"""Binomial, Poisson and negative binomial regressions. See docs/presence-and-counts.md."""
