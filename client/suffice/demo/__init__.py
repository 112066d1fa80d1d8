"""A demonstration on synthetic data."""
