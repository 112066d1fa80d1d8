"""Every error as an RFC 9457 problem document with a stable code."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from suffice_common.errors import InvalidRequest, NotFound, SufficeError
from suffice_common.schema import Document

MEDIA_TYPE = "application/problem+json"
MAX_DETAIL = 4_000  # characters; a message may quote a name of any length from the request
MAX_FAULTS = 10


class MethodNotAllowed(SufficeError, code="method_not_allowed", status=405):
    """The path does not take that HTTP method. Use one that the Allow header lists."""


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


def problem(error: SufficeError, headers: Mapping[str, str] | None = None) -> Response:
    document = Problem(
        type=f"urn:suffice:problem:{error.code}",
        title=error.code.replace("_", " ").capitalize(),
        status=error.status,
        detail=str(error)[:MAX_DETAIL],
        code=error.code,
        help=type(error).__doc__ or "",
    )
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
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
            return problem(InvalidRequest(_faults(error)))
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return problem(NotFound(f"nothing is at {path}. /openapi.json lists the paths."))
        case HTTPException(status_code=HTTPStatus.METHOD_NOT_ALLOWED):
            refusal = MethodNotAllowed(f"{path} does not take {request.method}.")
            return problem(refusal, error.headers)
        case HTTPException():
            return problem(InvalidRequest(error.detail))
    return problem(SufficeError("the request failed in the coordinator. Its log has the cause."))


def _faults(error: RequestValidationError) -> str:
    return "; ".join(
        f'"{".".join(map(str, fault["loc"][1:] or fault["loc"]))}": '
        + fault["msg"].removeprefix("Value error, ")
        for fault in error.errors()[:MAX_FAULTS]
    )
