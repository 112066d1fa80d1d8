"""`suffice peer`: the data owner's commands."""

import json
import logging
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.cli import audit_log
from suffice.threads import limit_blas

if TYPE_CHECKING:
    from suffice_peer.config import PeerConfig

app = typer.Typer(help="Offer your own table, and control what leaves it.", no_args_is_help=True)

DEFAULT_CONFIG = Path("peer.toml")
Config = Annotated[Path, typer.Option(envvar="SUFFICE_PEER_CONFIG", help="The peer's TOML file.")]
Dataset = Annotated[str | None, typer.Argument(help="Needed only if the config has several.")]
StudyId = Annotated[str, typer.Argument(help="The study's ID, as `pending` or `budget` shows it.")]


@app.command()
def join(
    invitation: Annotated[str, typer.Argument(help='From the operator. "-" reads it from stdin.')],
    config: Config = DEFAULT_CONFIG,
    proxy: Annotated[
        str | None, typer.Option(metavar="http://HOST:PORT", help="An HTTP CONNECT proxy.")
    ] = None,
) -> None:
    """Make this peer's key, and have the coordinator certify it. The key never leaves."""
    from suffice_peer import enrol

    name = enrol.join(sys.stdin.read() if invitation == "-" else invitation, config, proxy)
    first = "" if config.exists() else f"`suffice peer init TABLE --name {name}`, then "
    typer.echo(f'Joined as "{name}". Run {first}`suffice peer serve`.')
    if proxy:
        typer.echo('Give the same proxy as "proxy" in the config, or in $https_proxy.')


@app.command()
def serve(config: Config = DEFAULT_CONFIG) -> None:
    """Answer the coordinator until SIGTERM or Ctrl-C."""
    limit_blas()
    from suffice_common.addresses import host_and_port, spell
    from suffice_common.logs import log_to_stderr
    from suffice_peer.serve import running

    log_to_stderr()
    settings, stop = _load(config), threading.Event()
    with running(settings) as peer:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        if sys.stderr.isatty():
            for note in peer.notes:
                typer.echo(note, err=True)
        elif peer.notes:
            # Notes may describe rows, and a log is often shipped elsewhere.
            logging.warning("there are notes on your tables. Read them with `suffice peer notes`")
        if peer.port:
            address = spell(host_and_port(settings.listen)[0], peer.port)
            logging.info("peer %s is serving on %s", settings.name, address)
        stop.wait()
        logging.info("finishing the requests in flight")


@app.command()
def budget(
    config: Config = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what is spent, and on what."""
    from suffice_peer import admin, wording

    reports = admin.budget(_load(config))
    if as_json:
        typer.echo(json.dumps([report.model_dump(mode="json") for report in reports], indent=2))
    else:
        typer.echo("\n\n".join(map(wording.budget, reports)))


@app.command()
def pending(config: Config = DEFAULT_CONFIG) -> None:
    """Show what the studies that await your approval would release."""
    from suffice_peer import admin, wording

    settings = _load(config)
    plans = [
        wording.plan(study, plan, settings.datasets.get(plan.dataset))
        for study, plan in admin.pending(settings).items()
    ]
    typer.echo("\n\n".join(plans) or "No study awaits approval.")


@app.command()
def approve(study: StudyId, config: Config = DEFAULT_CONFIG) -> None:
    """Let a pending study run, with the plan that `pending` shows."""
    from suffice_peer import admin

    admin.approve(_load(config), study)
    typer.echo(f"Approved {study}. It starts when the coordinator next asks.")


@app.command()
def reject(study: StudyId, config: Config = DEFAULT_CONFIG) -> None:
    """Turn down a pending study, or stop a running one."""
    from suffice_peer import admin

    admin.reject(_load(config), study)
    typer.echo(f"Rejected {study}. The peer takes no new query from it.")


@app.command()
def pause(config: Config = DEFAULT_CONFIG) -> None:
    """Release nothing until `resume`, even after a restart."""
    from suffice_peer import admin

    admin.set_paused(_load(config), True)
    typer.echo("Paused. Running studies fail if the pause outlasts the coordinator's patience.")


@app.command()
def resume(config: Config = DEFAULT_CONFIG) -> None:
    """End a pause."""
    from suffice_peer import admin

    admin.set_paused(_load(config), False)
    typer.echo("Resumed.")


@app.command()
def audit(
    config: Config = DEFAULT_CONFIG,
    verify: audit_log.Verify = False,
    noted: audit_log.Noted = None,
    file: audit_log.File = None,
) -> None:
    """Print the audit log as lines of JSON, or verify it."""
    from suffice_peer import admin

    audit_log.show(lambda: admin.audit_lines(_load(config)), verify, noted, file)


@app.command()
def publish(dataset: Dataset = None, config: Config = DEFAULT_CONFIG) -> None:
    """Read a table again. Running studies of it end; what is spent stays spent."""
    from suffice_peer import admin

    settings = _load(config)
    name = settings.choose(dataset)
    for note in admin.publish(settings, name):
        typer.echo(note, err=True)
    typer.echo(f'Published "{name}". If you changed the config, restart the peer.')


@app.command()
def notes(config: Config = DEFAULT_CONFIG) -> None:
    """Show what the peer noticed in your tables. It may describe rows, and is never sent."""
    from suffice_peer import admin

    typer.echo("\n".join(admin.notes(_load(config))) or "There are no notes.")


@app.command()
def renew(
    dataset: Dataset = None,
    config: Config = DEFAULT_CONFIG,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Give a dataset its lifetime budget again."""
    from suffice_peer import admin

    settings = _load(config)
    name = settings.choose(dataset)
    if not yes:
        question = f'Anyone who stays in "{name}" bears the old spending and the new. Renew?'
        typer.confirm(question, abort=True)
    admin.renew(settings, name)
    typer.echo(f'Renewed the budget of "{name}".')


@app.command()
def health(config: Config = DEFAULT_CONFIG) -> None:
    """Succeed if the peer is serving on this machine. For a container's health check."""
    from suffice_peer.health import check_health

    check_health(_load(config))
    typer.echo("serving")


def _load(path: Path) -> "PeerConfig":
    from suffice_peer.config import PeerConfig

    return PeerConfig.load(path)
