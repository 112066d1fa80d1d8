"""What each simulated owner would have set up: a config with default policies, and credentials."""

import tomllib
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from pydantic import ValidationError

from suffice.simulation.remote import Job
from suffice_common.errors import InvalidConfig
from suffice_common.privacy import rho_of
from suffice_common.protocol import Describe, Request
from suffice_common.schema import explain
from suffice_common.tls import Authority
from suffice_peer.config import DatasetConfig, PeerConfig

DATASET = "data"
# The last two are those that a peer, and NumPy, import only when they first need them.
_PEER_MODULES = "suffice_peer.serve", "suffice_peer.sources.publishing", "numpy.ma"


def set_up(job: Job, folder: Path) -> dict[str, PeerConfig]:
    """Each peer's config. The coordinator's credentials go to `folder / "tls"`."""
    authority = Authority.create()
    authority.issue("coordinator", "coordinator").save(folder / "tls")
    configs = {}
    for place, (name, source) in enumerate(job.sources.items()):
        home = folder / f"peer-{place}"
        try:
            configs[name] = PeerConfig(
                name=name,
                listen="127.0.0.1:0",
                state=home / "state",
                tls=home / "tls",
                datasets={DATASET: _dataset(Path(source), job)},
            )
        except ValidationError as error:
            raise InvalidConfig(f'peer "{name}" ({source}): {explain(error)}') from None
        authority.issue(name, "peer").save(home / "tls")
    return configs


def warm_up(configs: Iterable[PeerConfig]) -> None:
    """Do once, before the forks, what every peer would otherwise do for itself."""
    for module in _PEER_MODULES:
        import_module(module)
    Request(ask=Describe())
    for config in configs:
        dataset = config.datasets[DATASET]
        for epsilon in (dataset.study_epsilon, dataset.lifetime_epsilon):
            rho_of(epsilon, dataset.delta)


def _dataset(source: Path, job: Job) -> DatasetConfig:
    is_settings = source.suffix.lower() == ".toml"
    settings: dict[str, object] = _settings(source) if is_settings else {"path": source.name}
    if job.exact:
        settings["allow_exact"] = True
    if job.epsilon is not None:
        lifetime = max(job.epsilon, DatasetConfig.model_fields["lifetime_epsilon"].default)
        settings |= {"study_epsilon": job.epsilon, "lifetime_epsilon": lifetime}
    return DatasetConfig.model_validate(settings).relative_to(source.parent)


def _settings(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidConfig(f"cannot read {path}: {error}. Correct the file or its name.") from None
