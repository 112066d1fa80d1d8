"""Bearer tokens. Only their hashes are kept."""

import hashlib
import secrets
import time
from datetime import UTC, datetime

import sqlalchemy as sql

from suffice_common.errors import NotFound, Unauthenticated, suggest
from suffice_coordinator.access import LOCAL, IssuedToken, Token, TokenRequest
from suffice_coordinator.store.audit import record
from suffice_coordinator.store.database import Database
from suffice_coordinator.store.tables import tokens

_TOKENS = sql.select(tokens.c.name, tokens.c.role, tokens.c.created_at, tokens.c.expires_at)


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, request: TokenRequest, by: str = LOCAL) -> IssuedToken:
        """A new token, which replaces any earlier one of that name."""
        secret, now = f"suffice_{secrets.token_urlsafe(32)}", time.time()
        row = {
            "name": request.name,
            "role": request.role,
            "created_at": now,
            "expires_at": now + request.days * 86_400,
        }
        issued = IssuedToken.model_validate(row | {"secret": secret})
        with self._database.administering() as connection:
            connection.execute(tokens.delete().where(tokens.c.name == request.name))
            connection.execute(tokens.insert(), row | {"digest": _digest(secret)})
            details = {"role": issued.role.value, "expires_at": issued.expires_at.isoformat()}
            record(connection, by, "token.issued", request.name, details)
        return issued

    def all(self) -> list[Token]:
        with self._database.reading() as connection:
            rows = connection.execute(_TOKENS.order_by(tokens.c.name)).mappings()
            return [Token.model_validate(dict(row)) for row in rows]

    def revoke(self, name: str, by: str = LOCAL) -> None:
        with self._database.administering() as connection:
            names = connection.scalars(sql.select(tokens.c.name)).all()
            if name not in names:
                raise NotFound(f'there is no token "{name}".{suggest(name, names)}')
            connection.execute(tokens.delete().where(tokens.c.name == name))
            record(connection, by, "token.revoked", name)

    def authenticate(self, secret: str) -> Token:
        query = _TOKENS.where(tokens.c.digest == _digest(secret))
        with self._database.reading() as connection:
            row = connection.execute(query).mappings().first()
        if row is None:
            raise Unauthenticated(
                'the token is missing, unknown or revoked. Send "Authorization: Bearer TOKEN" with '
                "one from an admin, or from `suffice coordinator token`."
            )
        token = Token.model_validate(dict(row))
        if token.expires_at <= datetime.now(UTC):
            raise Unauthenticated(
                f'token "{token.name}" expired at {token.expires_at:%F %R} UTC. Ask an admin for '
                "a new one."
            )
        return token


def _digest(secret: str) -> str:
    """A token is 256 random bits, so a fast hash without salt leaves nothing to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()
