"""The `suffice` command. Each command imports what it needs when it runs, so help is quick."""

import sys

import typer

from suffice.cli import (
    admin,
    coordinator,
    demo,
    doctor,
    export,
    inspect,
    peer,
    predict,
    simulate,
    studies,
)
from suffice.memory import collect_less_garbage, reuse_freed_memory
from suffice_common.errors import SufficeError

# By an error's HTTP status: not allowed; absent or in another state; worth trying again.
# All others end with 1, and typer ends a wrong command line with 2.
EXIT_CODES = {401: 3, 403: 3, 404: 4, 409: 4, 429: 5, 503: 5}

app = typer.Typer(
    help="Train one classifier across organisations without sharing rows or matching people.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(demo.app)
app.add_typer(simulate.app)
app.add_typer(predict.app)
app.add_typer(export.app)
app.add_typer(studies.peers_app)
app.add_typer(studies.app, name="study")
app.add_typer(admin.whoami_app)
app.add_typer(admin.app, name="admin")
app.add_typer(doctor.app)
peer.app.add_typer(export.peer_app)
peer.app.add_typer(inspect.app)
app.add_typer(peer.app, name="peer")
app.add_typer(coordinator.app, name="coordinator")


def main() -> None:
    reuse_freed_memory()
    collect_less_garbage()
    try:
        app(prog_name="suffice")
    except SufficeError as error:
        print(f"error ({error.code}): {error}", file=sys.stderr)
        sys.exit(EXIT_CODES.get(error.status, 1))
