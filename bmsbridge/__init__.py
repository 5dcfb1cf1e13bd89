"""Bayesian and credal model averaging for linear regression."""
