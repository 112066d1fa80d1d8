"""Reads one cell in the SQL that SQLite and PostgreSQL have in common.

That has no regular expressions, no date functions and no test of a value's type, and PostgreSQL
fails on a bad cast. So a cell is cast to text, and its shape is checked by trimming characters off
it. A step selects from the one before; `t` is the folded text, `x` the number and `d` the day.

A percent sign is always doubled. That changes nothing in a pattern or a set of characters, and
lets the text pass through drivers that look for placeholders.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from suffice.exports.slots import NO_VALUE, Slots

_DIGITS = "'0123456789'"
_NESTING = 6  # calls; SQLite's parser overflows near 30, less what the query around them takes


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def place(cell: str, spaces: str, slots: Slots) -> str:
    """A subquery for the cell's slot, from 1. A fraction is the share of the next slot.

    It is NULL for what may be a date in a spelling that SQL cannot settle.
    """
    steps = list(_text_steps(cell, spaces, slots))
    if slots.reads_numbers:
        steps += _NUMBER_STEPS
    if slots.reads_dates:
        steps += [f"{'x, ' * slots.reads_numbers}{step}" for step in _DATE_STEPS]
    # OFFSET keeps both planners from copying a step into every place that uses it.
    chain = [f"s0 AS (SELECT {steps[0]} LIMIT 1 OFFSET 0)"] + [
        f"s{before + 1} AS (SELECT {step} FROM s{before} LIMIT 1 OFFSET 0)"
        for before, step in enumerate(steps[1:])
    ]
    branches = "".join(f"\n      WHEN {test} THEN {slot}" for test, slot in _branches(slots))
    return (
        "(WITH " + ",\n      ".join(chain) + f"\n    SELECT CAST(CASE{branches}\n"
        f"      ELSE {slots.unread + 1} END AS DOUBLE PRECISION) FROM s{len(steps) - 1})"
    )


def _branches(slots: Slots) -> Iterator[tuple[str, int | str]]:
    yield "t IS NULL", slots.missing + 1
    for text, slot in slots.texts.items():
        yield f"t = {literal(text)}", slot + 1
    if not slots.reads_numbers:  # SQLite has no booleans but these
        for word, digit in (("false", 0), ("true", 1)):
            if word in slots.texts:
                yield f"t IN ('{digit}', '{digit}.0')", slots.texts[word] + 1
    for number, slot in slots.numbers.items():
        # SQLite writes 15 digits when it casts to text.
        spellings = dict.fromkeys([repr(number), repr(float(f"{number:.15g}"))])
        yield f"x IN ({', '.join(spellings)})", slot + 1
    for day, slot in slots.days.items():
        yield f"d >= {day} AND d < {day + 1}", slot + 1
    for value, knots in (("x", slots.number_knots), ("d", slots.day_knots)):
        if knots:
            yield f"{value} <= {knots[0]!r}", 1
            for slot, (low, high) in enumerate(pairwise(knots), 1):
                yield f"{value} < {high!r}", f"{slot} + ({value} - ({low!r})) / {high - low!r}"
            yield f"{value} IS NOT NULL", len(knots)
    if slots.day_knots:
        yield f"NOT iso AND {_holds_digit('t')}", "NULL"


def _holds_digit(text: str) -> str:
    return "(" + " OR ".join(f"{text} LIKE '%%{digit}%%'" for digit in range(10)) + ")"


def _text_steps(cell: str, spaces: str, slots: Slots) -> Iterator[str]:
    yield f"TRIM(CAST({cell} AS TEXT), {spaces}) AS t"
    yield f"CASE WHEN t NOT IN ({', '.join(map(literal, NO_VALUE))}) THEN LOWER(t) END AS t"
    changes = list(_foldings(slots.texts))
    for start in range(0, len(changes), _NESTING):
        yield f"{_replaced('t', changes[start : start + _NESTING])} AS t"


def _foldings(levels: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The rest of `fold`, as far as these levels need it. LOWER may know ASCII alone."""
    joined = "\0".join(levels)
    letters = {form for letter in set(joined) for form in (letter.upper(), letter.title())}
    for letter in sorted(letters | set("ßẞ\N{GREEK SMALL LETTER FINAL SIGMA}İ")):
        if len(letter) == 1 and not letter.isascii() and letter != letter.casefold() in joined:
            yield letter, letter.casefold()
    if " " in joined:
        yield from ((gap, " ") for gap in ("\t", "\n", "\xa0", " " * 5, " " * 3, "  ", "  "))


def _replaced(text: str, changes: Iterable[tuple[str, str]]) -> str:
    for old, new in changes:
        text = f"REPLACE({text}, {literal(old)}, {literal(new)})"
    return text


def _before(text: str, tail: str) -> str:
    return f"SUBSTR({text}, 1, LENGTH({text}) - LENGTH({tail}))"


_MARKS = ("\N{MINUS SIGN}", "-"), ("$", ""), (" ", ""), ("\xa0", ""), ("'", "")
_BARE = _replaced("RTRIM(n, '€£¥₹%%')", _MARKS)
_NUMBER_STEPS = (
    """t, CASE WHEN t LIKE '(%%)' THEN '-' || LTRIM(SUBSTR(t, 2, LENGTH(t) - 2), '€£¥₹')
        WHEN t LIKE '%%-' THEN '-' || SUBSTR(t, 1, LENGTH(t) - 1)
        WHEN t LIKE '-%%' THEN '-' || LTRIM(SUBSTR(t, 2), '€£¥₹') ELSE LTRIM(t, '€£¥₹') END AS n""",
    f"t, {_BARE} AS n",
    """t, CASE WHEN n LIKE '%%,' OR n LIKE '%%,_,%%'
          OR n NOT LIKE '%%,%%' AND n NOT LIKE '%%.___.___' THEN n
        WHEN n LIKE '%%,___.%%' OR n LIKE '%%_,___' AND n NOT LIKE '%%.%%'
          AND LTRIM(n, '+-') NOT LIKE '0%%' THEN REPLACE(n, ',', '')
        ELSE REPLACE(REPLACE(n, '.', ''), ',', '.') END AS n""",
    """t, n, LTRIM(n, '+-') AS u, LTRIM(LTRIM(n, '+-'), '0123456789.') AS e""",
    # NUMERIC, since a float that is too large or too small is an error in PostgreSQL.
    f"""t, CASE WHEN LENGTH(n) - LENGTH(u) < 2 AND u NOT LIKE '%%.%%.%%'
        AND {_before("u", "e")} NOT IN ('', '.') AND LENGTH(u) - LENGTH(LTRIM(u, {_DIGITS}))
          <= CASE WHEN u LIKE '0%%' THEN 1 ELSE 15 END
        AND (e = '' OR RTRIM(e, {_DIGITS}) IN ('e', 'e+', 'e-')
          AND LENGTH(LTRIM(e, 'e+-')) BETWEEN 1 AND 3)
        THEN CAST(n AS NUMERIC) / CASE WHEN RTRIM(t, ')-') = RTRIM(t, ')-%%')
          THEN 1.0 ELSE 100.0 END END AS x""",
)

_FIELDS = {
    "yy": "SUBSTR(t, 1, 4)",
    "mo": "SUBSTR(t, 6, 2)",
    "dd": "SUBSTR(t, 9, 2)",
    "hh": "SUBSTR(t, 12, 2)",
    "mi": "SUBSTR(t, 15, 2)",
    "zh": "SUBSTR(z, 2, 2)",
    "zm": "SUBSTR(z, 4)",
}


def _leap_days(year: str) -> str:
    return f"({year} / 4 - {year} / 100 + {year} / 400)"


_DATE_STEPS = (
    "t, SUBSTR(t, 17) AS r, LTRIM(SUBSTR(t, 17), ':.0123456789') AS z",
    f"""t, LTRIM({_before("r", "z")}, ':') AS s,
        CASE WHEN TRIM(z) IN ('z', 'utc', 'gmt') THEN '' ELSE REPLACE(TRIM(z), ':', '') END AS z""",
    f"""t, s, z, (REPLACE(t, '/', '-') LIKE '____-__-__'
          OR REPLACE(REPLACE(t, '/', '-'), 't', ' ') LIKE '____-__-__ __:__%%')
        AND TRIM({" || ".join(_FIELDS.values())}, {_DIGITS}) = ''
        AND TRIM(s, {_DIGITS}) IN ('', '.')
        AND (z = '' OR SUBSTR(z, 1, 1) IN ('+', '-') AND LENGTH(z) IN (3, 5)) AS iso""",
    "t, iso, z, CASE WHEN iso THEN CAST('0' || s AS NUMERIC) END AS ss"
    + "".join(
        f",\n        CASE WHEN iso THEN CAST('0' || {field} AS INTEGER) END AS {name}"
        for name, field in _FIELDS.items()
    ),
    # Years are counted from March, so that a leap day comes last.
    f"""t, iso, CASE WHEN yy > 0 AND mo BETWEEN 1 AND 12 AND hh <= 24 AND mi < 60 AND ss < 61
        AND dd BETWEEN 1 AND CASE WHEN mo IN (4, 6, 9, 11) THEN 30 WHEN mo <> 2 THEN 31
          ELSE 28 + {_leap_days("yy")} - {_leap_days("(yy - 1)")} END
        THEN CASE WHEN mo > 2 THEN 365 * yy + {_leap_days("yy")} + (153 * (mo - 3) + 2) / 5
          ELSE 365 * (yy - 1) + {_leap_days("(yy - 1)")} + (153 * (mo + 9) + 2) / 5 END
        + dd - 719469 + (3600 * hh + 60 * mi + ss
          - CASE WHEN z LIKE '-%%' THEN -60 ELSE 60 END * (60 * zh + zm)) / 86400.0 END AS d""",
)
