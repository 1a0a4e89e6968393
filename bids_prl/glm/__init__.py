"""General linear models of runs, sessions and groups."""
