"""The behavior level: read, fit, check, write."""
