"""The study descriptions that ship with bids_prl."""
