"""The hierarchical model, its density and its posterior."""
