"""An owner's report on all that a peer has released, from its ledger."""

from datetime import UTC, datetime

from suffice_common.report.model import odds_factor
from suffice_common.report.page import render
from suffice_peer import admin
from suffice_peer.config import PeerConfig
from suffice_peer.gate.ledger import Ledger

KINDS = {
    "profile": "Histograms of columns, and the names and counts of common values",
    "moments": "Sums of the products of two columns",
    "blocks": "Counts and column sums, by group and label",
    "step": "Column sums, with rows weighted by a model's errors or by relayed values",
    "buckets": "Counts or summed errors, by hash bucket of the key",
    "scores": "Histograms of a model's scores",
}


def owner_report(config: PeerConfig) -> str:
    """One HTML page."""
    budgets = admin.budget(config)
    with Ledger(config).books() as books:
        charges = {e.id: e.charges for name in config.datasets for e in books.history(name)}
    return render(
        "peer.html",
        peer=config.name,
        now=datetime.now(UTC),
        budgets=budgets,
        charges=charges,
        kinds=KINDS,
        odds_factor=odds_factor,
    )
