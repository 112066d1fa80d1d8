"""The frame of every page: its templates, its stylesheet, and the policy that allows only that."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def stylesheet() -> str:
    return files("suffice_common.report").joinpath("style.css").read_text("utf-8")


def style_source() -> str:
    """What allows the stylesheet in a content security policy's `style-src`."""
    digest = hashlib.sha256(stylesheet().encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def signed(number: float, digits: int = 2) -> str:
    text = f"{number:+.{digits}f}"
    return text[1:] if float(text) == 0 else text.replace("-", "\N{MINUS SIGN}")


@cache
def environment() -> Environment:
    """Escapes every value. `page.html` is the template to extend, and `charts.html` has macros."""
    templates = Environment(
        loader=PackageLoader("suffice_common.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"stylesheet": stylesheet(), "style_source": style_source()}
    templates.filters |= {"signed": signed, "figure": format}
    return templates


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)
