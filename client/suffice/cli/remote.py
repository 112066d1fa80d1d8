"""What all commands that call a coordinator share: their options, and how they print."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from suffice.threads import limit_blas

if TYPE_CHECKING:
    from suffice.client import Client


@dataclass(frozen=True)
class Result:
    data: object
    """What --json prints."""
    text: str


def _option(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="The coordinator")


def _shared(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    url: Annotated[str | None, _option("By default $SUFFICE_URL, or this machine.")] = None,
    token_file: Annotated[
        Path | None, _option("By default $SUFFICE_TOKEN, or the file $SUFFICE_TOKEN_FILE.")
    ] = None,
    ca: Annotated[
        Path | None, _option("A PEM file of the authority to trust. By default $SUFFICE_CA.")
    ] = None,
) -> None:
    """Holds the options that `remote` adds."""


def remote(
    app: typer.Typer, name: str, example: str
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Makes a command of a function whose first parameter is the client."""

    def register(function: Callable[..., Result]) -> Callable[..., Result]:
        def command(
            as_json: bool, url: str | None, token_file: Path | None, ca: Path | None, **own: Any
        ) -> None:
            with _connect(url, token_file, ca) as client:
                _print(function(client, **own), as_json)

        own = list(inspect.signature(function).parameters.values())[1:]
        parameters = [*own, *inspect.signature(_shared).parameters.values()]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(name, help=function.__doc__, epilog=f"Example: suffice {example}")(command)
        return function

    return register


def _connect(url: str | None, token_file: Path | None, ca: Path | None) -> "Client":
    limit_blas()
    from suffice.client import Client

    return Client(url, token_file=token_file, ca=ca)


def _print(result: Result, as_json: bool) -> None:
    from pydantic_core import to_json

    typer.echo(to_json(result.data, indent=2) if as_json else result.text)


def say(line: str) -> None:
    """Progress goes to stderr, which leaves stdout to the result."""
    from suffice_common.report.summary import printable

    typer.echo(printable(line), err=True)


def columns(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> str:
    """Aligned text that is never cut or wrapped, so that an ID can be copied or piped."""
    from suffice_common.report.summary import printable

    cells = [["-" if c is None else printable(str(c)) for c in row] for row in (header, *rows)]
    if len(cells) == 1:
        return empty
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
