"""The participant level: each session's maps."""
