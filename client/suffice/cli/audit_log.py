"""What `suffice peer audit` and `suffice coordinator audit` share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer

from suffice.cli.output import standard_output

Verify = Annotated[bool, typer.Option("--verify", help="Check the chain, and print its last hash.")]
Noted = Annotated[
    str | None, typer.Option(metavar="HASH", help="Verify, and that this earlier hash is in it.")
]
File = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="Verify this export instead.")
]


def show(
    stored: Callable[[], Iterable[str]], verify: bool, noted: str | None, file: Path | None
) -> None:
    from suffice_common import audit

    if file:
        with file.open("rb") as lines:
            head = audit.verify(lines, noted)
    elif verify or noted:
        head = audit.verify(stored(), noted)
    else:
        with standard_output() as out:
            out.writelines(f"{line}\n".encode() for line in stored())
        return
    typer.echo(f"{head.number} records form an unbroken chain. Note its last hash: {head.hash}")
