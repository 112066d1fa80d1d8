"""Exact integer sums over a snapshot. Nothing here is fit to leave the peer; see `gate/`."""

from suffice_peer.engine.compute import Engine, Sums

__all__ = ["Engine", "Sums"]
