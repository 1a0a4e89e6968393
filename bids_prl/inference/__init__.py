"""Clusters of a statistic map, and their family-wise p-values."""
