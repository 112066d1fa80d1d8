"""Reads a (rows,) vector of text inside an ONNX graph: as levels, numbers and dates."""

import math
from collections.abc import Iterator

import numpy as np

from suffice.exports.onnx_graph import Graph
from suffice.exports.slots import NO_VALUE, PADDING, Slots
from suffice_common.encoding import Encoding

# A cast fails on a number outside the range of a double, so the exponent ends at 300.
_NUMBER = r"^[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)(e[+-]?([0-2]?\d\d?|300))?$"
_MARK = "[,'()%$€£¥₹ ]"
_AMOUNT = f"([0-9.+-]|{_MARK})*"
_MARKED = f"{_AMOUNT}([0-9][.]?{_MARK}|{_MARK}[.-]?[0-9]){_AMOUNT}"
_WRITTEN_NUMBER = f"^({_MARKED}|[0-9.]+-|[0-9.+-]+e[+-]?3[0-9][0-9])$"
_ZONE = r"[+-]\d\d(:?\d\d)?"
_CLOCK = rf"[t ]([01]\d|2[0-4]):[0-5]\d(:([0-5]\d|60)(\.\d+)?)? ?(z|utc|gmt|{_ZONE})?"
_DATE = rf"^\d{{4}}[-/]\d\d[-/]\d\d({_CLOCK})?$"
_EXAMPLE = "2000-01-01t00:00:00+00:00"


def read_text(graph: Graph, cells: str, encoding: Encoding) -> tuple[str, str]:
    """The slot of each cell that is missing or a level of text, else -1; and the lowered text."""
    slots = Slots.of(encoding)
    trimmed = graph.first(cells, f"(?s)[^{PADDING}](.*[^{PADDING}])?", "x")
    lowered = graph.lower(trimmed)
    slot = graph.look_up(trimmed, dict.fromkeys(NO_VALUE, slots.missing), -1)
    if slots.texts:
        table = {form: at for text, at in slots.texts.items() for form in _spellings(text)}
        slot = graph("Where", graph("Less", slot, 0), graph.look_up(lowered, table, -1), slot)
    return slot, lowered


def _spellings(folded: str) -> Iterator[str]:
    """How a level may look when only its ASCII letters have been lowered."""
    # Lowering the capitals brings a final sigma back.
    for plain in (folded, folded.upper().lower(), folded.replace("ss", "ß")):
        for cased in (plain, plain.upper(), plain.title(), plain.capitalize()):
            for gap in (" ", "  ", "   ", "\t", "\n", "\xa0"):
                yield cased.replace(" ", gap).encode().lower().decode()


def read_numbers(graph: Graph, text: str) -> tuple[str, str]:
    """Each cell's number or NaN, and whether it looks like a number in another spelling."""
    numbers = graph.double(graph.first(text, _NUMBER, "0", "NaN"))
    return numbers, graph.matches(text, _WRITTEN_NUMBER, "1,5")


def read_dates(graph: Graph, text: str) -> tuple[str, str]:
    """Each cell's days since 1970 or NaN, and whether it may be a date in another spelling."""
    iso = graph.first(text, _DATE, _EXAMPLE)
    year, month, day = map(graph.integer, graph.tokens(iso, r"\d+", _EXAMPLE, 3, "0"))
    months = graph("Add", graph("Mul", year, 12), graph("Sub", month, 1))
    start = _month_start(graph, months)
    days = graph("Add", start, graph("Sub", day, 1))
    real = graph("Less", days, _month_start(graph, graph("Add", months, 1)))
    for positive in (year, month, day, graph("Sub", 13, month)):
        real = graph("And", real, graph("Greater", positive, 0))
    moment = graph("Add", graph.double(days), _time_of_day(graph, iso))
    unread = graph("Not", graph.matches(iso, ".+", "x"))
    doubtful = graph("And", unread, graph.matches(text, r"\d", "0"))
    return graph("Where", real, moment, math.nan), doubtful


def _month_start(graph: Graph, months: str) -> str:
    """Days since 1970, from months since the year 0. Years start in March, for the leap day."""
    shifted = graph("Sub", months, 2)
    year, month = graph("Div", shifted, 12), graph("Mod", shifted, 12)
    within = np.cumsum([0, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31]) - 719_468
    days = graph("Add", graph("Mul", year, 365), graph("Gather", within, month))
    for operator, period in (("Add", 4), ("Sub", 100), ("Add", 400)):
        days = graph(operator, days, graph("Div", year, period))
    return days


def _time_of_day(graph: Graph, iso: str) -> str:
    clock = graph.first(iso, _CLOCK, _EXAMPLE)
    zone = graph.first(clock, _ZONE, "+00")
    local = graph.tokens(graph.first(clock, "[0-9:.]+", "0"), "[0-9.]+", "0:0:0", 3, "0")
    ahead = graph.tokens(zone, r"\d\d", "00:00", 2, "0")
    local_days, ahead_days = (
        graph("Add", graph("Div", graph.double(hour), 24.0), graph("Div", graph.double(m), 1440.0))
        for hour, m, *_ in (local, ahead)
    )
    local_days = graph("Add", local_days, graph("Div", graph.double(local[2]), 86_400.0))
    sign = graph("Where", graph.matches(zone, "-", "-"), 1.0, -1.0)
    return graph("Add", local_days, graph("Mul", sign, ahead_days))
