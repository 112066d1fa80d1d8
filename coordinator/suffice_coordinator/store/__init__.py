"""What the coordinator keeps: studies, exchanges, models, tokens, peers and the audit log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from suffice_coordinator.store.audit import Audit
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.exchanges import Exchanges
from suffice_coordinator.store.members import Invitations, Members
from suffice_coordinator.store.studies import Studies
from suffice_coordinator.store.tokens import Tokens


@dataclass(frozen=True)
class Store:
    studies: Studies
    exchanges: Exchanges
    tokens: Tokens
    members: Members
    invitations: Invitations
    audit: Audit
    database: Database


@contextmanager
def open_store(url: str, *, durable: bool = True) -> Iterator[Store]:
    """The store at a SQLAlchemy URL, created or upgraded if need be.

    A store that is thrown away after use need not be `durable`, which spares it the disk's delay.
    """
    with closing(Database(url, durable=durable)) as database:
        database.upgrade()
        yield Store(
            Studies(database),
            Exchanges(database),
            Tokens(database),
            Members(database),
            Invitations(database),
            Audit(database),
            database,
        )
