"""The samplers: nutpie and Stan."""
