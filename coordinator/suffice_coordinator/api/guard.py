"""What a request must pass before FastAPI parses it: a token, its role, then the limits."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect

from suffice_common.errors import InvalidRequest, LimitExceeded
from suffice_coordinator.access import Role, Token
from suffice_coordinator.service import Service

MIB = 1 << 20
MAX_BODY_BYTES = 16 * MIB  # 10,000 rows of 50 columns, or a study that declares 5,000 columns

bearer = HTTPBearer(auto_error=False, description="From `suffice coordinator init` or `token`.")


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def caller_of(request: Request) -> Token:
    caller: Token = request.state.caller
    return caller


Coordinator = Annotated[Service, Depends(service_of)]
Caller = Annotated[Token, Depends(caller_of)]


def router_for(role: Role, prefix: str = "/v1") -> APIRouter:
    """For routes that need this role or a higher one."""
    route = type("Route", (GuardedRoute,), {"role": role})
    return APIRouter(prefix=prefix, route_class=route, dependencies=[Depends(bearer)])


class GuardedRoute(APIRoute):
    """A dependency would not do: FastAPI reads the whole body before it runs any."""

    role: ClassVar[Role] = Role.ANALYST

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            given = await bearer(request)
            tokens = (await service_of(request)).tokens
            secret = given.credentials if given else ""
            request.state.caller = caller = await run_in_threadpool(tokens.authenticate, secret)
            request.app.state.rate.take(caller.name)
            caller.require(self.role)
            return await handle(_JsonRequest(request, await read_body(request)))

        return guarded


class _JsonRequest(Request):
    """A request whose body is strict JSON, even if `curl -d` has called it a form."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = body
        self._document = _parse(body) if body else None

    @property
    def headers(self) -> Headers:
        return Headers(raw=[(b"content-type", b"application/json"), *self.scope["headers"]])

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise LimitExceeded(
                    f"a request may have at most {MAX_BODY_BYTES // MIB} MiB. Send it in parts."
                )
    except ClientDisconnect:
        raise InvalidRequest("the body ended early. Send it again.") from None
    return bytes(body)


def _parse(body: bytes) -> Any:
    """Unlike `json.loads`, this parser stops at a fixed depth and refuses half a character."""
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequest(
            f"the body is not valid JSON ({error}). Send UTF-8, without NaN or Infinity, and "
            "nested at most 200 deep."
        ) from None
