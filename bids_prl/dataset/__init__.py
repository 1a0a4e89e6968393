"""Everything that reads BIDS datasets and fMRIPrep derivatives."""
