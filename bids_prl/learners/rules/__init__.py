"""One file of equations for each family of learners."""
