"""`suffice doctor`: why a peer or a coordinator does not work."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.cli import coordinator as operator
from suffice.cli import peer as owner
from suffice_common.errors import InvalidConfig, SufficeError

if TYPE_CHECKING:
    from suffice_common.checks import Check

app = typer.Typer()


@app.command()
def doctor(
    peer: Annotated[
        Path | None, typer.Option(envvar="SUFFICE_PEER_CONFIG", help="A peer's config.")
    ] = None,
    coordinator: Annotated[
        Path | None, typer.Option(envvar=operator.VARIABLE, help="A coordinator's config.")
    ] = None,
) -> None:
    """Check the config, certificates, clock and connections of the role in this folder."""
    if not peer and not coordinator:
        peer, coordinator = (
            path if path.exists() else None for path in (owner.DEFAULT_CONFIG, operator.CONFIG)
        )
    roles = []
    if peer:
        from suffice_peer.checkup import checks as peer_checks

        roles.append(peer_checks(peer))
    if coordinator:
        from suffice_coordinator.checkup import checks as coordinator_checks

        roles.append(coordinator_checks(coordinator))
    if not roles:
        raise InvalidConfig("there is no config in this folder. Give --peer or --coordinator.")
    if sum(map(_faults, roles)):
        raise typer.Exit(1)


def _faults(checks: Iterator["Check"]) -> int:
    faults = 0
    try:
        for subject, check in checks:
            try:
                typer.echo(f"ok    {subject}: {check()}")
            except SufficeError as error:
                faults += 1
                typer.echo(f"FAIL  {subject} ({error.code}): {error}")
    except SufficeError as error:
        faults += 1
        typer.echo(f"FAIL  the other checks cannot run ({error.code}): {error}")
    return faults
