"""The study description: its options, its file, and the matching of values."""
