"""Bearer tokens. Only their hashes are kept."""

import hashlib
import re
import secrets
import time

import sqlalchemy as sql

from suffice_common.errors import InvalidRequest, Unauthenticated
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import tokens


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, name: str) -> str:
        """A new token, which replaces any earlier one of that name."""
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise InvalidRequest("a token's name has 1 to 64 letters, digits or _.@-. Change it.")
        secret = f"suffice_{secrets.token_urlsafe(32)}"
        row = {"digest": _digest(secret), "name": name, "created_at": time.time()}
        with self._database.writing() as connection:
            connection.execute(tokens.delete().where(tokens.c.name == name))
            connection.execute(tokens.insert(), row)
        return secret

    def authenticate(self, secret: str) -> str:
        """The name of the token."""
        query = sql.select(tokens.c.name).where(tokens.c.digest == _digest(secret))
        with self._database.reading() as connection:
            name: str | None = connection.scalar(query)
        if name is None:
            raise Unauthenticated(
                'the token is missing or unknown. Send "Authorization: Bearer TOKEN" with one '
                "from `suffice coordinator token`."
            )
        return name


def _digest(secret: str) -> str:
    """A token is 256 random bits, so a fast hash without salt leaves nothing to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()
