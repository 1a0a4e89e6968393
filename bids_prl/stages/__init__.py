"""The analysis levels. Each one reads, calls and writes; none does arithmetic."""
