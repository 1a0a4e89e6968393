"""Marginal likelihoods, and the comparison of models."""
