"""The tables, in types that SQLite and PostgreSQL share. Any change needs a migration.

Documents are stored as JSON text, and times as seconds since 1970.
"""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

from suffice_common.audit import SQLITE_TRIGGERS

REVISION = "0001"  # of the newest migration

# SQLite can alter only those constraints that have names.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

studies = Table(
    "studies",
    metadata,
    Column("serial", Integer, primary_key=True),
    Column("id", String(64), nullable=False, unique=True),
    Column("idempotency_key", String(255), unique=True),
    Column("state", String(32), nullable=False, index=True),
    # Whether every peer has been told that the study is over.
    Column("settled", Boolean, nullable=False, index=True),
    # The process that may work on it, and until when.
    Column("runner", String(32), nullable=False),
    Column("leased_until", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("parent", String(64), ForeignKey("studies.id")),
    Column("progress", Text, nullable=False),
    Column("failure", Text),
    Column("refit", Text),
    Column("study", Text, nullable=False),
    Column("offers", Text, nullable=False),
    Column("model", Text),
)

exchanges = Table(
    "exchanges",
    metadata,
    Column("study", String(64), ForeignKey("studies.id"), primary_key=True),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("peer", String(64), nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("answer", LargeBinary),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("name", String(64), nullable=False, unique=True),
    Column("role", String(16), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

peers = Table(
    "peers",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("address", Text),
    Column("joined_at", Double, nullable=False),
    Column("revoked_at", Double),
)

certificates = Table(
    "certificates",
    metadata,
    Column("fingerprint", String(64), primary_key=True),
    Column("peer", String(64), ForeignKey("peers.name"), nullable=False, index=True),
    Column("expires_at", Double, nullable=False),
    Column("pem", LargeBinary, nullable=False),
    Column("root", LargeBinary),
)

invitations = Table(
    "invitations",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("fingerprint", String(64), nullable=False, unique=True),
    Column("peer", String(64), nullable=False),
    Column("address", Text),
    Column("state", String(16), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("line", Text, nullable=False),
)

# By dialect, what makes the audit log append-only.
AUDIT_TRIGGERS = {
    "sqlite": SQLITE_TRIGGERS,
    "postgresql": (
        "CREATE OR REPLACE FUNCTION audit_refusal() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE 'the audit log is append-only'; END $$",
        "CREATE TRIGGER audit_only_grows BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
        "EXECUTE FUNCTION audit_refusal()",
    ),
}
