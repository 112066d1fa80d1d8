"""The peer: holds an organisation's table and releases only sums of it."""
