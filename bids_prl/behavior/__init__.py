"""The trial table, and what follows from it without a model."""
