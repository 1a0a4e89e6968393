"""Model-based fMRI of probabilistic reversal learning."""

__version__ = "0.1.0"
