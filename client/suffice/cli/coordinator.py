"""`suffice coordinator ...`: the operator's commands."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from suffice.threads import limit_blas

app = typer.Typer(help="Set up and run a coordinator.", no_args_is_help=True)

CONFIG = Path("coordinator.toml")
Config = Annotated[Path, typer.Option(help="The coordinator's config file.")]


@app.command()
def init(
    config: Config = CONFIG,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="By default, loopback only.")
    ] = None,
) -> None:
    """Make the config, the certificate authority and the database, and print the first token."""
    from suffice_coordinator.config import LISTEN
    from suffice_coordinator.home import initialise

    token = initialise(config, listen or LISTEN)
    typer.echo(f"Wrote {config}. Keep this token, which is shown only once:", err=True)
    typer.echo(token)


@app.command()
def add_peer(
    name: Annotated[str, typer.Argument(help="What studies will call the peer.")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where the peer listens.")],
    out: Annotated[Path, typer.Option(help="A new folder for the peer's credentials.")],
    config: Config = CONFIG,
) -> None:
    """Issue a peer's credentials, and list the peer in the config."""
    from suffice_coordinator import home

    home.add_peer(config, name, address, out)
    typer.echo(
        f"Hand {out} to the peer's owner, delete your copy, and restart the coordinator.", err=True
    )


@app.command()
def renew(config: Config = CONFIG) -> None:
    """Replace the coordinator's own certificate, which lasts a year."""
    from suffice_coordinator import home
    from suffice_coordinator.config import CoordinatorConfig

    home.renew(CoordinatorConfig.load(config))
    typer.echo("Restart the coordinator to use its new certificate.", err=True)


@app.command()
def token(
    name: Annotated[str, typer.Argument(help="Whose token it is.")], config: Config = CONFIG
) -> None:
    """Print a new token for the REST API. An earlier one of the same name stops working."""
    from suffice_coordinator.config import CoordinatorConfig
    from suffice_coordinator.home import issue_token

    typer.echo(issue_token(CoordinatorConfig.load(config), name))


@app.command()
def serve(config: Config = CONFIG) -> None:
    """Serve the REST API, and resume unfinished studies."""
    limit_blas()
    from suffice_coordinator import serve as server
    from suffice_coordinator.config import CoordinatorConfig

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    server.serve(CoordinatorConfig.load(config))
