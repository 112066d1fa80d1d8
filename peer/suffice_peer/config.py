"""The owner's config. deploy/peer.toml explains each setting."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from suffice_common.addresses import Address, Proxy
from suffice_common.errors import InvalidConfig, NotFound, suggest
from suffice_common.invitation import ROUTE_FILE, Route
from suffice_common.privacy import rho_of
from suffice_common.schema import Document, Name, PeerName, explain
from suffice_common.tls import Credentials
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
    require_approval: bool = False
    """Whether studies under noise, too, wait for the owner."""
    partners: tuple[PeerName, ...] | None = None
    """The only other peers that a study may list. Like the next three, by default any."""
    labels: tuple[Name, ...] | None = None
    """The only columns that a study may predict."""
    layouts: tuple[Literal["vertical", "horizontal"], ...] | None = None
    supervision: tuple[Name, ...] | None = None
    """The only kinds of supervision, such as "clean"."""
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
    """The name in the peer's certificate. A config file may leave it out."""
    coordinator: tuple[Address, ...] = ()
    """The addresses to dial. By default, those of the invitation."""
    proxy: Proxy | None = Field(default=None, repr=False)
    """An HTTP CONNECT proxy to dial through. By default, that of $https_proxy."""
    inbound: bool = True
    """Whether to listen. In a config file, by default only if there is nobody to dial."""
    listen: Address = "127.0.0.1:7700"
    """Loopback, so that nothing is reachable until the owner says so."""
    state: Path = Path("state")
    """The folder of the ledger and the snapshots."""
    tls: Path = Path("tls")
    """The folder of ca.pem, cert.pem and key.pem."""
    studies_per_day: int = Field(default=200, ge=1)
    """Each takes room in the ledger for ever. A busy team starts a few dozen."""
    datasets: dict[PeerName, DatasetConfig] = Field(min_length=1)

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if not self.inbound and not self.coordinator:
            raise ValueError('there is nobody to dial. Run `suffice peer join`, or set "inbound"')
        return self

    @classmethod
    def load(cls, path: Path, **defaults: object) -> Self:
        """The config in a TOML file. Its relative paths start from the file's folder."""
        folder, settings = path.absolute().parent, defaults | read_settings(path)
        try:
            config = cls.model_validate(_implied(settings, tls_folder(path, settings)) | settings)
        except ValidationError as error:
            raise InvalidConfig(f"{path}: {explain(error)}") from None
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

    def credentials(self) -> Credentials:
        """The peer's key and certificate, if they are its own and in date."""
        credentials = Credentials.load(self.tls)
        holder = credentials.identity
        if holder.name != self.name or (credentials.home_made and holder.role != "peer"):
            raise InvalidConfig(
                f'the certificate in {self.tls} is for {holder.role} "{holder.name}", not for peer '
                f'"{self.name}". Change "name" or "tls" in the config.'
            )
        credentials.check_dates()
        return credentials

    def snapshot_folder(self, dataset: str) -> Path:
        return self.state / "snapshots" / dataset


def read_settings(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidConfig(f"cannot read {path}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise InvalidConfig(f"{path} is not TOML in UTF-8: {error}") from None


def tls_folder(path: Path, settings: dict[str, object]) -> Path:
    return path.absolute().parent / str(settings.get("tls", "tls"))


def _implied(settings: dict[str, object], tls: Path) -> dict[str, object]:
    """The settings that follow from having joined."""
    implied: dict[str, object] = {"inbound": not settings.get("coordinator")}
    if "name" not in settings:
        if not tls.exists():
            raise InvalidConfig(f"{tls} does not exist. Run `suffice peer join INVITATION` first.")
        implied["name"] = Credentials.load(tls).identity.name
    try:
        route = Route.model_validate_json((tls / ROUTE_FILE).read_bytes())
    except FileNotFoundError:
        return implied
    except (OSError, ValidationError):
        raise InvalidConfig(f"cannot read {tls / ROUTE_FILE}. Restore it, or join again.") from None
    return implied | {"coordinator": route.addresses, "inbound": route.inbound}
