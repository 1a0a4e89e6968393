"""Names, sidecars and atomic writing of results, and reading them back."""
