"""The first tables."""

import sqlalchemy as sql
from alembic import op

from suffice_coordinator.store.tables import AUDIT_TRIGGERS

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "studies",
        sql.Column("serial", sql.Integer, primary_key=True),
        sql.Column("id", sql.String(64), nullable=False, unique=True),
        sql.Column("idempotency_key", sql.String(255), unique=True),
        sql.Column("state", sql.String(32), nullable=False, index=True),
        sql.Column("settled", sql.Boolean, nullable=False, index=True),
        sql.Column("runner", sql.String(32), nullable=False),
        sql.Column("leased_until", sql.Double, nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("finished_at", sql.Double),
        sql.Column("parent", sql.String(64), sql.ForeignKey("studies.id")),
        sql.Column("progress", sql.Text, nullable=False),
        sql.Column("failure", sql.Text),
        sql.Column("refit", sql.Text),
        sql.Column("study", sql.Text, nullable=False),
        sql.Column("offers", sql.Text, nullable=False),
        sql.Column("model", sql.Text),
    )
    op.create_table(
        "exchanges",
        sql.Column("study", sql.String(64), sql.ForeignKey("studies.id"), primary_key=True),
        sql.Column("place", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("peer", sql.String(64), nullable=False),
        sql.Column("request", sql.LargeBinary, nullable=False),
        sql.Column("answer", sql.LargeBinary),
    )
    op.create_table(
        "tokens",
        sql.Column("digest", sql.String(64), primary_key=True),
        sql.Column("name", sql.String(64), nullable=False, unique=True),
        sql.Column("role", sql.String(16), nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("expires_at", sql.Double, nullable=False),
    )
    op.create_table(
        "peers",
        sql.Column("name", sql.String(64), primary_key=True),
        sql.Column("address", sql.Text),
        sql.Column("joined_at", sql.Double, nullable=False),
        sql.Column("revoked_at", sql.Double),
    )
    op.create_table(
        "certificates",
        sql.Column("fingerprint", sql.String(64), primary_key=True),
        sql.Column(
            "peer", sql.String(64), sql.ForeignKey("peers.name"), nullable=False, index=True
        ),
        sql.Column("expires_at", sql.Double, nullable=False),
        sql.Column("pem", sql.LargeBinary, nullable=False),
        sql.Column("root", sql.LargeBinary),
    )
    op.create_table(
        "invitations",
        sql.Column("id", sql.String(16), primary_key=True),
        sql.Column("fingerprint", sql.String(64), nullable=False, unique=True),
        sql.Column("peer", sql.String(64), nullable=False),
        sql.Column("address", sql.Text),
        sql.Column("state", sql.String(16), nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("expires_at", sql.Double, nullable=False),
    )
    op.create_table(
        "audit",
        sql.Column("number", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("line", sql.Text, nullable=False),
    )
    for statement in AUDIT_TRIGGERS[op.get_bind().dialect.name]:
        op.execute(statement)
