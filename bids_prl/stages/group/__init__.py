"""The group level: tests of the sessions' maps."""
