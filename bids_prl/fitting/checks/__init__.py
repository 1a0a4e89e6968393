"""Whether a fit can be trusted: convergence, predictive checks and recovery."""
