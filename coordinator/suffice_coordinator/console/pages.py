"""Answers to a browser, in the look of the model report."""

from datetime import UTC, datetime
from functools import cache
from http import HTTPStatus
from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from suffice_common.errors import SufficeError
from suffice_common.report.page import environment
from suffice_coordinator.api.problems import detail_of
from suffice_coordinator.console.sessions import form_proof

ROOT = "/console"


def page(
    request: Request, template: str, error: SufficeError | None = None, /, **values: object
) -> Response:
    frame = {
        "caller": getattr(request.state, "caller", None),
        "proof": form_proof(request.state.key),
        "error": error and _sentence(detail_of(error)),
    }
    text = _templates().get_template(f"{template}.html").render(frame | values)
    return HTMLResponse(text, error.status if error else HTTPStatus.OK)


def go_to(path: str) -> Response:
    return RedirectResponse(ROOT + path, HTTPStatus.SEE_OTHER)


def download(content: str, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)


@cache
def stylesheet() -> str:
    return files(__package__).joinpath("console.css").read_text("utf-8")


@cache
def _templates() -> Environment:
    report = environment()
    assert report.loader
    own = PackageLoader("suffice_coordinator.console")
    templates = report.overlay(loader=ChoiceLoader([own, report.loader]))
    templates.globals = {**report.globals, "root": ROOT}
    templates.filters = {**report.filters, "moment": _moment, "sentence": _sentence}
    return templates


def _moment(at: datetime | str) -> str:
    at = datetime.fromisoformat(at) if isinstance(at, str) else at
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M}"


def _sentence(message: str) -> str:
    return message[:1].upper() + message[1:]
