"""The operator's config file. Paths in it are taken from the file's own folder."""

import os
import tomllib
from pathlib import Path
from typing import Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from suffice_common.addresses import WILDCARDS, Address, host_and_port, is_loopback
from suffice_common.errors import InvalidConfig
from suffice_common.schema import Document, explain

D = TypeVar("D", bound=Document)

# Loopback, so that nobody else is served until the operator says so.
LISTEN, PEER_LISTEN = "127.0.0.1:8400", "127.0.0.1:7701"
PATIENCE = 60.0  # seconds; enough for a peer to restart
LEASE = 15.0  # seconds; a busy machine keeps its studies, and a dead one's are soon taken over
DATABASE_VARIABLE = "SUFFICE_DATABASE"


class CoordinatorConfig(Document):
    listen: Address = LISTEN
    """Of the REST API."""
    behind_proxy: bool = False
    """Whether something in front ends TLS, so that plain HTTP may leave loopback."""
    certificate: Path | None = None
    """With `key`, for the REST API. By default the authority issues one."""
    key: Path | None = None
    peer_listen: Address = PEER_LISTEN
    advertise: tuple[Address, ...] = Field(default=(), max_length=16)
    """What peers are told to dial: an address for each coordinator on this database."""
    state: Path = Path("state")
    """The folder of the authority and the default database."""
    database: str | None = Field(default=None, repr=False)
    """A SQLAlchemy URL. By default $SUFFICE_DATABASE, or else a SQLite file in `state`."""
    patience: float = Field(default=PATIENCE, ge=0, le=7 * 86_400)
    """How many seconds a running study waits for a peer that has gone away."""
    lease: float = Field(default=LEASE, ge=1, le=3_600)
    """After how many seconds of a coordinator's silence its studies are taken over."""
    requests_per_second: float = Field(default=200, ge=1)
    """For each token. Fifty clients that share one may each poll four times a second."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError('give both "certificate" and "key", or neither')
        if any(host_and_port(address)[0] in WILDCARDS for address in self.advertise):
            raise ValueError('"advertise" needs a name or an IP address that peers can dial')
        return self

    @property
    def authority(self) -> Path:
        return self.state / "authority"

    @property
    def serves_tls(self) -> bool:
        return bool(self.certificate) or not (self.behind_proxy or is_loopback(self.listen))

    @property
    def database_url(self) -> str:
        from suffice_coordinator.store.database import sqlite_url

        given = self.database or os.environ.get(DATABASE_VARIABLE)
        return given or sqlite_url(self.state / "coordinator.db")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_text("utf-8-sig"), path)
        except (OSError, UnicodeError) as error:
            raise InvalidConfig(
                f"cannot read the config ({error}). Give --config, or make one with "
                "`suffice coordinator init`."
            ) from None

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        try:
            config = cls.model_validate(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InvalidConfig(f"{path} is not valid TOML: {error}. Correct it.") from None
        except ValidationError as error:
            raise InvalidConfig(f"{path}: {explain(error)}") from None
        paths = {name: getattr(config, name) for name in ("state", "certificate", "key")}
        folder = path.absolute().parent
        return config.model_copy(update={name: folder / p for name, p in paths.items() if p})


def options(kind: type[D], **given: object) -> D:
    """A document from a command's options. Those that are None keep their defaults."""
    try:
        return kind.model_validate({k: value for k, value in given.items() if value is not None})
    except ValidationError as error:
        raise InvalidConfig(f"an option is wrong: {explain(error)}") from None
