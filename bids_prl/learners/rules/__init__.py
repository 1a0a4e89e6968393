"""How values are learned. A new rule is one more file here."""
