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
    Column("created_at", Double, nullable=False),
)
