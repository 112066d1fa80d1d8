"""`suffice coordinator ...`: the operator's commands."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from suffice.cli import audit_log
from suffice.threads import limit_blas

if TYPE_CHECKING:
    from suffice_common.schema import Document
    from suffice_coordinator.administration import Administration
    from suffice_coordinator.config import CoordinatorConfig

app = typer.Typer(help="Set up and run a coordinator.", no_args_is_help=True)

CONFIG, VARIABLE = Path("coordinator.toml"), "SUFFICE_COORDINATOR_CONFIG"
Config = Annotated[Path, typer.Option(envvar=VARIABLE, help="The coordinator's config file.")]
Peer = Annotated[str, typer.Argument(help="What studies will call the peer.")]
Inbound = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where the peer listens. By default it dials in."),
]


@app.command()
def init(
    config: Config = CONFIG,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Of the REST API. By default, loopback.")
    ] = None,
    advertise: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="What peers are told to dial.")
    ] = None,
    peer_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where they arrive. By default, that same port."),
    ] = None,
    behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="A proxy ends TLS for the REST API.")
    ] = False,
) -> None:
    """Make the config, the certificate authority and the database, and print an admin's token."""
    from suffice_coordinator.config import LISTEN
    from suffice_coordinator.home import initialise

    token = initialise(config, listen or LISTEN, advertise or (), peer_listen, behind_proxy)
    typer.echo(f"Wrote {config}. Keep this token, which is shown only once:", err=True)
    typer.echo(token)


@app.command()
def serve(config: Config = CONFIG) -> None:
    """Serve the REST API and the peers, and resume unfinished studies."""
    limit_blas()
    from suffice_common.logs import log_to_stderr
    from suffice_coordinator import serve as server

    log_to_stderr()
    server.serve(_load(config))


@app.command()
def invite(
    name: Peer,
    hours: Annotated[float | None, typer.Option(help="How long it lasts. By default, 72.")] = None,
    address: Inbound = None,
    config: Config = CONFIG,
) -> None:
    """Print an invitation for `suffice peer join`. It works once."""
    from suffice_coordinator.access import InvitationRequest
    from suffice_coordinator.config import options

    request = options(InvitationRequest, peer=name, hours=hours, address=address)
    with _admin(config) as (admin, by):
        issued = admin.invite(request, by)
    typer.echo(f"Send this privately. It works until {issued.expires_at:%F %R} UTC:", err=True)
    typer.echo(issued.secret)


@app.command()
def token(
    name: Annotated[str, typer.Argument(help="Whose token it is.")],
    role: Literal["viewer", "analyst", "admin"] = "analyst",
    days: Annotated[float | None, typer.Option(help="How long it lasts. By default, 90.")] = None,
    config: Config = CONFIG,
) -> None:
    """Print a new token for the REST API. An earlier one of the same name stops working."""
    from suffice_coordinator.access import TokenRequest
    from suffice_coordinator.config import options

    with _admin(config) as (admin, by):
        request = options(TokenRequest, name=name, role=role, days=days)
        typer.echo(admin.issue_token(request, by).secret)


@app.command("list")
def list_all(kind: Literal["peers", "tokens", "invitations"], config: Config = CONFIG) -> None:
    """Print the peers, tokens or invitations on record, as lines of JSON."""
    with _admin(config) as (admin, _):
        lists: dict[str, Callable[[], Iterable[Document]]] = {
            "peers": admin.members,
            "tokens": admin.tokens,
            "invitations": admin.invitations,
        }
        for record in lists[kind]():
            typer.echo(record.model_dump_json())


@app.command()
def revoke(
    kind: Literal["peer", "token", "invitation"],
    name: Annotated[str, typer.Argument(help="A name, or an invitation's ID.")],
    config: Config = CONFIG,
) -> None:
    """End a peer's certificates, a token or an invitation, at once."""
    with _admin(config) as (admin, by):
        ends = {
            "peer": admin.revoke_peer,
            "token": admin.revoke_token,
            "invitation": admin.revoke_invitation,
        }
        ends[kind](name, by)
    typer.echo(f"Revoked {kind} {name}.")


@app.command()
def trust(
    certificate: Annotated[Path, typer.Argument(help="A peer's, with its name as common name.")],
    root: Annotated[Path, typer.Option(help="The root certificate that it descends from.")],
    config: Config = CONFIG,
) -> None:
    """Accept a certificate that an organisation's own authority issued to its peer."""
    from suffice_coordinator import home

    settings = _load(config)
    name = home.trust(settings, certificate, root)
    typer.echo(f'Peer "{name}" may dial in. Send its owner {settings.authority / "ca.pem"}.')


@app.command()
def add_peer(
    name: Peer,
    out: Annotated[Path, typer.Option(help="A new folder for the peer's credentials.")],
    address: Inbound = None,
    config: Config = CONFIG,
) -> None:
    """Make a peer's key here, for a peer that you run yourself. Otherwise use `invite`."""
    from suffice_coordinator import home

    home.add_peer(_load(config), name, address, out)
    typer.echo(f"Move {out} to the peer, as its folder `tls`.", err=True)


@app.command()
def audit(
    config: Config = CONFIG,
    verify: audit_log.Verify = False,
    noted: audit_log.Noted = None,
    file: audit_log.File = None,
) -> None:
    """Print the audit log as lines of JSON, or verify it."""

    def lines() -> Iterator[str]:
        with _admin(config) as (admin, _):
            yield from admin.audit_lines()

    audit_log.show(lines, verify, noted, file)


@app.command()
def health(config: Config = CONFIG) -> None:
    """Succeed if the coordinator is ready on this machine. For a container's health check."""
    from suffice_coordinator.health import check_health

    check_health(_load(config))
    typer.echo("ready")


def _load(path: Path) -> "CoordinatorConfig":
    from suffice_coordinator.config import CoordinatorConfig

    return CoordinatorConfig.load(path)


@contextmanager
def _admin(path: Path) -> Iterator[tuple["Administration", str]]:
    from suffice_coordinator import home

    with home.administration(_load(path)) as admin:
        yield admin, home.operator()
