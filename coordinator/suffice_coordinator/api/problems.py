"""Every error as an RFC 9457 problem document with a stable code."""

import logging
from collections.abc import Mapping
from http import HTTPMethod, HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from suffice_common.errors import (
    InvalidRequest,
    MethodNotAllowed,
    NotFound,
    StoreUnavailable,
    SufficeError,
)
from suffice_common.schema import Document, explain_faults

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_DETAIL = 4_000  # characters; a message may quote a name of any length from the request


class Problem(Document):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    """What happened this time, and what to do."""
    code: str
    """Stable: programs may rely on it."""
    help: str
    """What errors with this code mean."""


def detail_of(error: SufficeError) -> str:
    """What a caller may read. A database's error may name its host and user, so it is logged."""
    if isinstance(error, StoreUnavailable):
        log.error("%s", error)
        return "the database is away or full. Retry, or tell the operator."
    return str(error)[:MAX_DETAIL]


def problem(error: SufficeError, headers: Mapping[str, str] | None = None) -> Response:
    document = Problem(
        type=f"urn:suffice:problem:{error.code}",
        title=error.code.replace("_", " ").capitalize(),
        status=error.status,
        detail=detail_of(error),
        code=error.code,
        help=type(error).__doc__ or "",
    )
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
    elif error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        headers = {"Retry-After": "1"}
    return Response(document.model_dump_json(), error.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    # Starlette answers through the last of these and then raises again, so the cause is logged.
    for kind in (SufficeError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    path = request.url.path
    match error:
        case SufficeError():
            return problem(error)
        case RequestValidationError():
            return problem(InvalidRequest(_faults(request, error)))
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return problem(NotFound(f"nothing is at {path}. /openapi.json lists the paths."))
        case HTTPException(status_code=HTTPStatus.METHOD_NOT_ALLOWED):
            refusal = MethodNotAllowed(f"{path} does not take {request.method}.")
            return problem(refusal, {"Allow": _allowed(request)})
        case HTTPException():
            return problem(InvalidRequest(error.detail))
    return problem(SufficeError("the request failed in the coordinator. Its log has the cause."))


def _allowed(request: Request) -> str:
    """Starlette would list only the methods of the first route with this path."""
    return ", ".join(
        method
        for method in HTTPMethod
        if any(
            route.matches({**request.scope, "method": method})[0] is Match.FULL
            for route in request.app.routes
        )
    )


def _faults(request: Request, error: RequestValidationError) -> str:
    """FastAPI starts each place with the part of the request, such as "body" or "query"."""
    faults = [fault | {"loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()]
    body = request.scope["route"].body_field
    return explain_faults(faults, [body.field_info.annotation] if body else [])
