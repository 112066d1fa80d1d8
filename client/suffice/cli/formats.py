"""The options that settle how a file is read, for every command that reads one."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer


def _option(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="If the file is ambiguous")


Separator = Annotated[str | None, _option('The character between cells, or "tab".')]
Encoding = Annotated[str | None, _option("Such as cp1252 or utf-16. By default, UTF-8.")]
Decimal = Annotated[str | None, _option('The decimal mark: "." or ",".')]
DateOrder = Annotated[str | None, _option("For 03/04/2020: dmy or mdy. For 20/04/03: ymd too.")]
EarliestYear = Annotated[int | None, _option("The first year that two digits can stand for.")]
Sheet = Annotated[str | None, _option("The workbook's sheet. By default, the first.")]
HeaderLine = Annotated[int | None, _option("The line that names the columns.")]
DataLine = Annotated[int | None, _option("The line on which the rows begin.")]
Names = Annotated[str | None, _option("For a file with no header: its columns, between commas.")]
Missing = Annotated[list[str] | None, _option("A code that stands for no value. May be repeated.")]
PadRows = Annotated[bool | None, _option("Let rows leave out their last cells.", "--pad-rows")]


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are reading settings, as a config would hold them."""
    from suffice_common.tables.settings import Reading

    fields = {k: v for k, v in arguments.items() if k in Reading.model_fields and v is not None}
    return fields | {"names": fields["names"].split(",")} if "names" in fields else fields
