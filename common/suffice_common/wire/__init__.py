"""The wire contract and its codec."""
