"""What can be added to a rule. A new term is one more file here."""
