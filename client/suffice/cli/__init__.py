"""The `suffice` command. Each command imports what it needs when it runs, so help is quick."""

import sys

import typer

from suffice.cli import coordinator, demo, inspect, peer, predict, simulate
from suffice_common.errors import SufficeError

app = typer.Typer(
    help="Train one classifier across organisations without sharing rows or matching people.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(demo.app)
app.add_typer(simulate.app)
app.add_typer(predict.app)
peer.app.add_typer(inspect.app)
app.add_typer(peer.app, name="peer")
app.add_typer(coordinator.app, name="coordinator")


def main() -> None:
    try:
        app(prog_name="suffice")
    except SufficeError as error:
        print(f"error ({error.code}): {error}", file=sys.stderr)
        sys.exit(1)
