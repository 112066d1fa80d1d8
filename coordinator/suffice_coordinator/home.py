"""What an operator does on the coordinator's own machine. None of it needs a restart."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from suffice_common import tls
from suffice_common.addresses import from_here, host_and_port, is_loopback, spell
from suffice_common.audit import local_actor
from suffice_common.errors import Conflict, InvalidConfig
from suffice_common.invitation import ROUTE_FILE, Route
from suffice_coordinator.access import InvitationRequest, Role, TokenRequest
from suffice_coordinator.administration import Administration, Issuer
from suffice_coordinator.config import LISTEN, PATIENCE, PEER_LISTEN, CoordinatorConfig, options
from suffice_coordinator.store import Store, open_store

_CONFIG = """\
# docs/operator.md explains every setting. Restart the coordinator after a change.

# Where the REST API listens. Beyond loopback it speaks TLS, unless a proxy in front ends that.
listen = {listen}
behind_proxy = {behind_proxy}

# Where peers' connections arrive, and the addresses that peers are told to dial.
peer_listen = {peer_listen}
advertise = {advertise}

# The folder of the certificate authority and, unless "database" names another, the database.
state = "state"

# How many seconds a running study waits for a peer that has gone away.
patience = {patience}
"""


def operator() -> str:
    return local_actor("operator")


def store_of(config: CoordinatorConfig) -> AbstractContextManager[Store]:
    if not config.state.is_dir():
        raise InvalidConfig(f"{config.state} is missing. Run `suffice coordinator init`.")
    return open_store(config.database_url)


@contextmanager
def administration(config: CoordinatorConfig) -> Iterator[Administration]:
    with store_of(config) as store:
        yield Administration(store, _issuer(config))


def initialise(
    path: Path,
    listen: str = LISTEN,
    advertise: Sequence[str] = (),
    peer_listen: str | None = None,
    behind_proxy: bool = False,
) -> str:
    """Make the config at `path`, the authority and the database. Returns an admin's token."""
    dialled = options(CoordinatorConfig, advertise=advertise).advertise
    settings = {
        "listen": listen,
        "behind_proxy": behind_proxy,
        "peer_listen": peer_listen or _listener_for(dialled),
        "advertise": dialled,
        "patience": PATIENCE,
    }
    text = _CONFIG.format_map({name: json.dumps(value) for name, value in settings.items()})
    config = CoordinatorConfig.parse(text, path)
    with _writing():
        for existing in (path, config.authority):
            if existing.exists():
                raise Conflict(
                    f"{existing} exists, and a new authority would lock out every peer. "
                    "Use another folder; for a new token, run `suffice coordinator token NAME`."
                )
        config.state.mkdir(parents=True, exist_ok=True)
        config.state.chmod(0o700)
        # The database comes first, so that a wrong URL leaves nothing that would stop a retry.
        with store_of(config) as store:
            token = store.tokens.issue(TokenRequest(name="first", role=Role.ADMIN), operator())
        tls.Authority.create().save(config.authority)
        path.write_text(text, "utf-8")
    return token.secret


def add_peer(config: CoordinatorConfig, name: str, address: str | None, folder: Path) -> None:
    """Write a peer's credentials to `folder`. For a peer whose machine is the operator's too."""
    options(InvitationRequest, peer=name, address=address)
    issuer = _issuer(config)
    credentials = issuer.authority.issue(name, "peer")
    route = Route(addresses=issuer.addresses, inbound=address is not None)
    with _writing(), store_of(config) as store:
        if folder.exists() and any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty, and may hold another key. Use a new folder.")
        credentials.save(folder)
        (folder / ROUTE_FILE).write_text(route.model_dump_json())
        store.members.add(credentials.certificate, address, operator())


def trust(config: CoordinatorConfig, certificate: Path, root: Path) -> str:
    """Accept one certificate from an organisation's own authority. Returns the name in it."""
    leaf, anchor = tls.read_certificate(certificate), tls.read_certificate(root)
    pem, ours = leaf.public_bytes(Encoding.PEM), _issuer(config).authority.certificate
    name = options(InvitationRequest, peer=tls.Identity.of(pem).name).peer
    if anchor.issuer != anchor.subject:
        raise InvalidConfig(f"{root} is not a root certificate. Give the self-signed one.")
    if x509.load_pem_x509_certificate(ours).subject in (anchor.subject, leaf.issuer):
        raise InvalidConfig("that is this coordinator's own authority. Use an invitation.")
    tls.check_dates(pem)
    with store_of(config) as store:
        store.members.add(pem, None, operator(), anchor.public_bytes(Encoding.PEM))
    return name


def _issuer(config: CoordinatorConfig) -> Issuer:
    addresses = config.advertise or (from_here(config.peer_listen),)
    return Issuer(tls.Authority.load(config.authority), addresses)


def _listener_for(advertise: Sequence[str]) -> str:
    if not advertise:
        return PEER_LISTEN
    first = advertise[0]
    return first if is_loopback(first) else spell("0.0.0.0", host_and_port(first)[1])


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidConfig(f"cannot write ({error}). Use a folder that you may write.") from None
