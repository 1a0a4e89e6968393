"""Hierarchical fits of learners, their evidence, and their trial-wise values."""
