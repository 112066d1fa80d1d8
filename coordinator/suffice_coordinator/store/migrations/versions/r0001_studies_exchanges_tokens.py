"""Studies, exchanges and tokens."""

import sqlalchemy as sql
from alembic import op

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
        sql.Column("created_at", sql.Double, nullable=False),
    )
