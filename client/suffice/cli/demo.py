"""`suffice demo`."""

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
) -> None:
    """Train across a synthetic bank, insurer and telecom, and show what it gains and costs."""
    limit_blas()
    from suffice.demo.run import run_demo

    if keep is not None:
        try:
            keep.mkdir(parents=True)
        except OSError as error:
            raise InvalidConfig(f"cannot make {keep}: {error.strerror}. Change --keep.") from None
    with TemporaryDirectory(prefix="suffice-demo-") as scratch:
        run_demo(keep or Path(scratch), lambda line: typer.echo(line, err=True))
