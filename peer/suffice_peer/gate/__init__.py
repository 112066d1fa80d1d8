"""The gate: the one way by which anything derived from rows leaves a peer."""
