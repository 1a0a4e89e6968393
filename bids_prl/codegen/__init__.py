"""A learner's equations as code that runs."""
