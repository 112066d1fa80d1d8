"""What a request for a page must pass: a session, its role, the API's limits, a form's proof."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from suffice_common.errors import (
    Forbidden,
    InvalidRequest,
    LimitExceeded,
    SufficeError,
    Unauthenticated,
)
from suffice_common.report.page import style_source
from suffice_common.study import MAX_COLUMNS
from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import read_body, service_of
from suffice_coordinator.console.pages import ROOT, go_to, page
from suffice_coordinator.console.sessions import form_proof

COOKIE = "suffice_session"
MAX_FIELDS = 3 * MAX_COLUMNS  # a column may be ticked in two lists
MAX_SIGN_IN_BYTES = 4_096  # all that is read from a stranger; a token has 51


async def _form_of(request: Request) -> QueryParams:
    form: QueryParams = request.state.form
    return form


Form = Annotated[QueryParams, Depends(_form_of)]


def pages_for(role: Role | None, prefix: str = ROOT) -> APIRouter:
    """For pages that need this role or a higher one. With None, they need no session."""
    return APIRouter(prefix=prefix, route_class=type("Route", (PageRoute,), {"role": role}))


class PageRoute(APIRoute):
    role: ClassVar[Role | None]

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                await _admit(request, self.role)
                response = await handle(request)
            except Unauthenticated:
                wanted = {"then": request.url.path.removeprefix(ROOT)}
                response = go_to(f"/sign-in?{urlencode(wanted if request.method == 'GET' else {})}")
            except RequestValidationError:
                wrong = InvalidRequest("this address is not one of the console's. Use its links.")
                response = page(request, "error", wrong)
            except SufficeError as error:
                response = page(request, "error", error)
            response.headers.update(_headers())
            return response

        return guarded


def set_key(request: Request, response: Response, key: str) -> None:
    """A proxy may have ended TLS, but a form's Origin still shows what the browser speaks."""
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, key, path=ROOT, secure=secure, httponly=True, samesite="lax")


async def _admit(request: Request, role: Role | None) -> None:
    request.state.key = key = request.cookies.get(COOKIE, "")
    if role:
        tokens, secret = (await service_of(request)).tokens, request.app.state.sessions.secret(key)
        request.state.caller = caller = await run_in_threadpool(tokens.authenticate, secret)
        request.app.state.rate.take(caller.name)
        caller.require(role)
    elif "transfer-encoding" in request.headers or (
        int(request.headers.get("content-length", 0)) > MAX_SIGN_IN_BYTES
    ):
        raise LimitExceeded("that is too long for a token. Paste the token alone.")
    if request.method == "POST":
        request.state.form = form = _parse(await read_body(request))
        # Another port or subdomain could plant a cookie, but not this header.
        ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        proven = hmac.compare_digest(form.get("proof", "").encode(), form_proof(key).encode())
        if not (key and ours and proven):
            raise Forbidden(
                "that form is out of date, or came from another site. Allow cookies, load its "
                "page again, and retry."
            )


def _parse(body: bytes) -> QueryParams:
    try:
        return QueryParams(parse_qsl(body.decode(errors="replace"), max_num_fields=MAX_FIELDS))
    except ValueError:
        raise LimitExceeded(f"a form may have at most {MAX_FIELDS:,} fields. Tick fewer.") from None


def _headers() -> dict[str, str]:
    return {
        "Content-Security-Policy": f"default-src 'none'; style-src 'self' {style_source()}; "
        "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
