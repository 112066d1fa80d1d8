"""The operator's config file. Paths in it are taken from the file's own folder."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationError

from suffice_common.errors import InvalidConfig
from suffice_common.schema import Document, PeerName, explain

LISTEN = "127.0.0.1:8400"  # loopback, so that nobody else is served until the operator says so
PATIENCE = 60.0  # seconds; enough for a peer to restart


def host_and_port(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address)
    if not found or int(found[2]) > 65_535:
        raise ValueError("write HOST:PORT, as in peer.example:7700 or [::1]:7700")
    return found[1].strip("[]"), int(found[2])


def _address(address: str) -> str:
    host_and_port(address)
    return address


Address = Annotated[str, AfterValidator(_address)]


class KnownPeer(Document):
    address: Address
    """Where the peer listens, as the coordinator reaches it."""


class CoordinatorConfig(Document):
    listen: Address = LISTEN
    state: Path = Path("state")
    """The folder of the authority, the coordinator's credentials and the default database."""
    database: str | None = Field(default=None, repr=False)
    """A SQLAlchemy URL. By default, a SQLite file in `state`."""
    patience: float = Field(default=PATIENCE, ge=0, le=7 * 86_400)
    """How many seconds a running study waits for a peer that has gone away."""
    peers: dict[PeerName, KnownPeer] = Field(default={})

    @property
    def authority(self) -> Path:
        return self.state / "authority"

    @property
    def tls(self) -> Path:
        return self.state / "tls"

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
        return config.model_copy(update={"state": path.absolute().parent / config.state})
