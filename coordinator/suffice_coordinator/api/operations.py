"""Health, readiness, metrics and the log of requests. No row, body or query string is in any."""

import logging
import time
from collections.abc import Iterator
from http import HTTPMethod, HTTPStatus
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from suffice_common.errors import CoordinatorUnavailable
from suffice_common.schema import Document
from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import Coordinator, router_for
from suffice_coordinator.service import Service

log = logging.getLogger(__name__)

PROBES = "/healthz", "/readyz", "/metrics"  # asked every few seconds, so not logged

probes = APIRouter(tags=["operations"])
scraping = router_for(Role.VIEWER, prefix="")


class Health(Document):
    status: Literal["ok"] = "ok"


@probes.get("/healthz")
async def health() -> Health:
    """Whether the process answers. It needs no token."""
    return Health()


@probes.get("/readyz")
def readiness(service: Coordinator, request: Request) -> Health:
    """Whether it can do work: its database answers, and it is not stopping. It needs no token."""
    if request.app.state.stopping:
        raise CoordinatorUnavailable("the coordinator is stopping. Retry.")
    service.ping()
    return Health()


@scraping.get("/metrics", tags=["operations"], response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """For Prometheus."""
    text = generate_latest(request.app.state.metrics.registry)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "suffice_http_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "suffice_http_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        load = self._service.load()
        studies = GaugeMetricFamily("suffice_studies", "Studies in the store.", labels=["state"])
        for state, count in load.studies.items():
            studies.add_metric([state], count)
        yield studies
        ends = GaugeMetricFamily(
            "suffice_peer_certificate_end_seconds", "Since 1970.", labels=["peer"]
        )
        for member in self._service.admin.members():
            if member.expires_at:
                ends.add_metric([member.name], member.expires_at.timestamp())
        yield ends
        for name, meaning, value in (
            ("unsettled_studies", "Studies for which a peer may hold budget.", load.unsettled),
            ("connected_peers", "Outbound peers with a stream to this process.", load.connected),
            ("database_connections", "Connections in use.", load.connections),
        ):
            yield GaugeMetricFamily(f"suffice_{name}", meaning, value)


class Observed:
    """Counts and logs each request, under its route's pattern."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.monotonic(), int(HTTPStatus.INTERNAL_SERVER_ERROR)

        async def noting(message: Message) -> None:
            nonlocal status
            status = int(message.get("status", status))
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                self._note(scope, status, time.monotonic() - began)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        path = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = f"{method} {path}"
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(seconds)
        if path not in PROBES:
            caller = scope.get("state", {}).get("caller")
            fields = {"route": route, "status": status, "ms": round(1000 * seconds)}
            study = scope.get("path_params", {}).get("study_id", "")[:64] or None
            who = {"token": caller and caller.name, "study": study}
            log.info("%s %d", route, status, extra=fields | who)
