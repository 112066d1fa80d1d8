"""HTTP to a coordinator: its address, the token, TLS, retries, and errors as typed exceptions."""

import os
import re
import secrets
import ssl
import time
import warnings
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from suffice.documents import D
from suffice_common.errors import (
    CoordinatorUnavailable,
    InvalidConfig,
    NotFound,
    RateLimited,
    StoreUnavailable,
    SufficeError,
    Unauthenticated,
    VersionMismatch,
    from_code,
)
from suffice_common.schema import Document, explain

DEFAULT_URL = "http://127.0.0.1:8400"  # where a new coordinator listens
PAUSES = (0.2, 1.0)  # seconds before each retry; enough for a dropped connection, not an outage
PASSING = CoordinatorUnavailable, StoreUnavailable, RateLimited  # a study runs on through these
TIMEOUT = httpx.Timeout(600, connect=10)  # a refit of a wide model answers only when it is done
_LOOPBACK = re.compile(r"localhost|127\.[0-9.]+|::1")

File = str | PathLike[str]


def path_of(*steps: str) -> str:
    """A path under /v1. Whatever a step holds, it stays one step."""
    if odd := [step for step in steps if not step.strip(".") or "/" in step]:
        raise NotFound(f"nothing is named {odd[0]!r}. Check the name or ID.")
    return "/v1/" + "/".join(quote(step, safe="") for step in steps)


class Connection:
    def __init__(
        self, url: str | None, token: str | None, token_file: File | None, ca: File | None
    ) -> None:
        self.url = _address(url or os.environ.get("SUFFICE_URL") or DEFAULT_URL)
        local = bool(_LOOPBACK.fullmatch(self.url.host))
        if self.url.scheme == "http" and not local:
            warnings.warn(f"the token goes to {self.url} unencrypted. Use https.", stacklevel=3)
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {_token(token, token_file)}"},
            verify=_trust(ca or os.environ.get("SUFFICE_CA"), self.url),
            timeout=TIMEOUT,
            trust_env=not local,  # a proxy of the environment could not reach this machine
        )

    def close(self) -> None:
        self._http.close()

    def ask(
        self, kind: type[D], method: str, path: str, body: Document | None = None, **query: Any
    ) -> D:
        """The answer as a `kind`. Fields that a newer coordinator has added are passed over."""
        content = self.send(method, path, body, **query)
        try:
            return kind.model_validate_json(content, extra="ignore")
        except ValidationError as error:
            raise VersionMismatch(
                f"cannot read the answer of {self.url} ({explain(error)}). Check that it is a "
                "coordinator, of this version of Suffice."
            ) from None

    def send(self, method: str, path: str, body: Document | None = None, **query: Any) -> bytes:
        # Creating a study spends budget, so a repeat must be known for one.
        keyed = (method, path) == ("POST", path_of("studies"))
        request = self._http.build_request(
            method,
            path,
            params={name: value for name, value in query.items() if value is not None},
            content=None if body is None else _json(body),
            headers={"Content-Type": "application/json"}
            | ({"Idempotency-Key": secrets.token_hex(16)} if keyed else {}),
        )
        for pause in PAUSES if keyed or method == "GET" else ():
            try:
                return self._once(request)
            except PASSING:
                time.sleep(pause)
        return self._once(request)

    def _once(self, request: httpx.Request) -> bytes:
        try:
            response = self._http.send(request)
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Unauthenticated(
                    f"the certificate of {self.url} is not trusted ({error}). Check the address, "
                    "or give its authority's file with --ca or SUFFICE_CA."
                ) from None
            raise CoordinatorUnavailable(
                f"{self.url} does not answer ({error}). Check that the coordinator is running, "
                "and its address in --url or SUFFICE_URL."
            ) from None
        if not response.is_success:
            raise self._failure(response)
        return response.content

    def _failure(self, response: httpx.Response) -> SufficeError:
        try:
            problem = response.json()
            return from_code(problem["code"], problem["detail"])
        except (ValueError, KeyError, TypeError):
            return CoordinatorUnavailable(
                f"{self.url} answered {response.status_code} {response.reason_phrase}, and not as "
                "a coordinator does. Check the address, and any proxy in front of it."
            )


def _json(body: Document) -> str:
    """Only the fields that were set, since in a refit a null differs from no field."""
    return body.model_dump_json(include=body.model_fields_set)


def _address(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise InvalidConfig("the coordinator's address is not valid. Write https://HOST:PORT.")
    return url


def _token(token: str | None, file: File | None) -> str:
    if token is None and file is None:
        token, file = os.environ.get("SUFFICE_TOKEN"), os.environ.get("SUFFICE_TOKEN_FILE")
    if not token and file:
        try:
            token = Path(file).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InvalidConfig(f"cannot read {file}: {error.strerror}. Check the path.") from None
    if not token or not re.fullmatch(r"[!-~]+", token.strip()):
        raise Unauthenticated(
            "there is no token, or it is not one word. Set SUFFICE_TOKEN, or name a file that "
            "holds only the token with --token-file or SUFFICE_TOKEN_FILE."
        )
    return token.strip()


def _trust(ca: File | None, url: httpx.URL) -> ssl.SSLContext | bool:
    if url.scheme == "http":
        if ca:
            raise InvalidConfig(f"a CA is given, but {url} has no TLS. Use https, or no CA.")
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and is quick to make
    try:
        return ssl.create_default_context(cafile=ca) if ca else True
    except OSError as error:
        raise InvalidConfig(f"cannot read the CA {ca}: {error}. Give a PEM file.") from None
