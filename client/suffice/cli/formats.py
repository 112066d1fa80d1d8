"""The options that settle how a file is read, for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Format = dict[str, Any]
"""The options that were given, as a config would hold them."""

_OPTIONS: dict[str, tuple[Any, str]] = {
    "separator": (str, 'The character between cells, or "tab".'),
    "encoding": (str, "Such as cp1252 or utf-16. By default, UTF-8."),
    "decimal": (str, 'The decimal mark: "." or ",".'),
    "date_order": (str, "For 03/04/2020: dmy or mdy. For 20/04/03: ymd too."),
    "earliest_year": (int, "The first year that two digits can stand for."),
    "sheet": (str, "The workbook's sheet. By default, the first."),
    "header_line": (int, "The line that names the columns."),
    "data_line": (int, "The line on which the rows begin."),
    "names": (str, "For a file with no header: its columns, between commas."),
    "missing": (list[str], "A code that stands for no value. May be repeated."),
    "pad_rows": (bool, "Let rows leave out their last cells."),
}


def with_format(command: Callable[..., None]) -> Callable[..., None]:
    """Puts these options in the place of a command's `file_format` parameter."""
    parameters = dict(inspect.signature(command).parameters)
    del parameters["file_format"]
    for name, (kind, text) in _OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        option = typer.Option(flag, help=text, rich_help_panel="If the file is ambiguous")
        parameters[name] = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, option],
        )

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        if "names" in given:
            given["names"] = given["names"].split(",")
        command(**arguments, file_format=given)

    vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run
