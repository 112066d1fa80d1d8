"""`suffice peer init` and `suffice peer check`: an owner's look at their own table."""

import os
from pathlib import Path
from typing import Annotated

import typer

from suffice.cli.formats import Format, with_format
from suffice.cli.peer import DEFAULT_CONFIG, Config
from suffice_common.errors import InvalidConfig

app = typer.Typer()


@app.command()
@with_format
def init(
    file: Annotated[Path, typer.Argument(help="The table: CSV, Parquet or Excel.")],
    config: Annotated[Path, typer.Option(help="The file to write.")] = DEFAULT_CONFIG,
    name: Annotated[str | None, typer.Option(help="By default, the certificate's.")] = None,
    person: Annotated[str | None, typer.Option(help="The column of each row's person.")] = None,
    *,
    file_format: Format,
) -> None:
    """Write a config for a table, with likely identifiers and free text left un-offered."""
    from pydantic import ValidationError

    from suffice_common.schema import explain
    from suffice_peer.config import DatasetConfig, PeerConfig
    from suffice_peer.sources.starter import starter_config

    if config.exists():
        raise InvalidConfig(f"{config} exists already. Move it, or give another --config.")
    try:
        source = DatasetConfig(path=file, person=person, **file_format)
        PeerConfig(name=name or "peer", state=Path(), tls=Path(), datasets={"data": source})
    except ValidationError as error:
        raise InvalidConfig(f"an option is wrong: {explain(error)}") from None
    seen = file if file.is_absolute() else Path(os.path.relpath(file, config.parent.resolve()))
    text = starter_config(source, seen, name)
    try:
        with config.open("x", encoding="utf-8") as written:
            written.write(text)
    except OSError as error:
        raise InvalidConfig(f"cannot write {config}: {error.strerror}. Change --config.") from None
    typer.echo(f"Wrote {config}. Read it, then run: suffice peer check --config {config}")


@app.command()
def check(
    dataset: Annotated[str | None, typer.Argument(help="By default, every dataset.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Show how each column is read, its bad cells, and what is offered. Nothing is sent."""
    from suffice_peer.config import PeerConfig
    from suffice_peer.sources import inspection

    settings = PeerConfig.load(config, name="peer")  # an owner may look before having joined
    for name in [settings.choose(dataset)] if dataset else settings.datasets:
        typer.echo(f'Dataset "{name}", from {inspection.check(settings.datasets[name])}\n')
