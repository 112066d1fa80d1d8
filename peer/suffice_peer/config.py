"""The owner's config. deploy/peer.toml explains each setting."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, field_validator, model_validator

from suffice_common.errors import InvalidConfig, NotFound, suggest
from suffice_common.privacy import rho_of
from suffice_common.schema import Document, PeerName, explain
from suffice_common.tls import Credentials, Identity
from suffice_peer.sources.config import SourceConfig


class DatasetConfig(SourceConfig):
    """A table, and how much may be learnt from it."""

    study_epsilon: float = Field(default=3.0, ge=0.01, le=1_000)
    """The most that one study may spend. Less needs many more rows for the same model."""
    lifetime_epsilon: float = Field(default=10.0, ge=0.01, le=10_000)
    """The most that all studies together may spend. 10 pays for eight studies of 3."""
    delta: float = Field(default=1e-8, ge=1e-15, le=1e-3)
    """The chance that the guarantee fails. It should be far below one over the number of people."""
    allow_exact: bool = False
    """Whether a study that the owner approves may have sums without noise."""
    formerly: PeerName | None = None
    """An earlier name of this dataset, whose spending it takes over."""

    @model_validator(mode="after")
    def _study_fits_lifetime(self) -> Self:
        if self.study_epsilon > self.lifetime_epsilon and "study_epsilon" in self.model_fields_set:
            raise ValueError('"study_epsilon" is above "lifetime_epsilon". Lower it')
        return self

    @property
    def study_rho(self) -> float:
        return rho_of(min(self.study_epsilon, self.lifetime_epsilon), self.delta)

    @property
    def lifetime_rho(self) -> float:
        return rho_of(self.lifetime_epsilon, self.delta)


class PeerConfig(Document):
    name: PeerName
    """The name in the peer's certificate."""
    listen: str = "127.0.0.1:7700"
    """Loopback, so that nothing is reachable until the owner says so."""
    state: Path
    """The folder of the ledger and the snapshots."""
    tls: Path
    """The folder of ca.pem, cert.pem and key.pem."""
    datasets: dict[PeerName, DatasetConfig] = Field(min_length=1)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
            raise ValueError('write a host and a port, such as "0.0.0.0:7700"')
        return listen

    @classmethod
    def load(cls, path: Path) -> Self:
        """The config in a TOML file. Its relative paths start from the file's folder."""
        try:
            config = cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InvalidConfig(f"cannot read {path}: {error.strerror}. Check --config.") from None
        except ValidationError as error:
            raise InvalidConfig(f"{path}: {explain(error)}") from None
        except ValueError as error:
            raise InvalidConfig(f"{path} is not TOML in UTF-8: {error}") from None
        folder = path.absolute().parent
        datasets = {name: each.relative_to(folder) for name, each in config.datasets.items()}
        paths = {"state": folder / config.state, "tls": folder / config.tls}
        return config.model_copy(update={**paths, "datasets": datasets})

    def choose(self, dataset: str | None) -> str:
        """The dataset that a command names, or the only one."""
        names = ", ".join(self.datasets)
        if dataset is None and len(self.datasets) > 1:
            raise InvalidConfig(f"there are several datasets. Name one of: {names}.")
        if dataset is not None and dataset not in self.datasets:
            hint = suggest(dataset, self.datasets)
            raise NotFound(f'the config has no dataset "{dataset}" (it has: {names}).{hint}')
        return dataset or next(iter(self.datasets))

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0]

    def credentials(self) -> Credentials:
        """The peer's key and certificate, if they are its own and in date."""
        credentials = Credentials.load(self.tls)
        holder = credentials.identity
        if holder != Identity(self.name, "peer"):
            raise InvalidConfig(
                f'the certificate in {self.tls} is for {holder.role} "{holder.name}", not for peer '
                f'"{self.name}". Change "name" or "tls" in the config.'
            )
        credentials.check_dates()
        return credentials

    def snapshot_folder(self, dataset: str) -> Path:
        return self.state / "snapshots" / dataset
