"""`suffice demo`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from suffice.threads import limit_blas
from suffice_common.errors import InvalidConfig

app = typer.Typer()


@app.command()
def demo(
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the tables, study and model in this new folder."),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Leave the federation running, with the web console.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The console's, on loopback. 0 takes a free one.")
    ] = 8400,
) -> None:
    """Train across a synthetic bank, insurer and telecom, and show what it gains and costs."""
    limit_blas()
    from suffice.demo.run import demonstration

    with ExitStack() as stack:
        if serve:  # the port comes first, so that a busy one wastes no training
            from suffice.demo.serve import listen_on, serve_console

            listener = stack.enter_context(listen_on(port))
        folder = _made(keep) if keep else Path(stack.enter_context(TemporaryDirectory()))
        running = stack.enter_context(demonstration(folder, partial(typer.echo, err=True)))
        if serve:
            serve_console(running.service, listener)


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InvalidConfig(f"cannot make {folder}: {error.strerror}. Change --keep.") from None
    return folder
