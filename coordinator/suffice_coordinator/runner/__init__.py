"""Runs studies: all the waiting, retrying and storing that a method knows nothing of."""
