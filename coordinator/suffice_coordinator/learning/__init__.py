"""From sums to weights. Pure NumPy and SciPy."""
