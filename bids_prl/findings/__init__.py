"""What a study may announce: tests in families, each corrected as a whole."""
