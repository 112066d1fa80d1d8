"""The coordinator: asks peers for sums and solves the model."""
