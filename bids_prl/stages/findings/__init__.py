"""The findings of every analysis, the checks of their headlines, and their table."""
