"""The application: the routes, the problem documents and the OpenAPI document."""

import warnings
from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI

from suffice_coordinator import console
from suffice_coordinator.api import admin, operations, parts, problems, routes
from suffice_coordinator.api.rate import RateLimit
from suffice_coordinator.service import Service

MAX_WAITERS = 500  # threads for requests with ?wait, apart from those that do the other work


def create_app(service: Service, requests_per_second: float) -> FastAPI:
    # FastAPI silences this itself, but not for models that are built at their first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", module="pydantic")
    refusal = {
        "description": "A problem document, with a stable `code`.",
        "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
    }
    app = FastAPI(
        title="Suffice",
        summary="Train one classifier across organisations without sharing rows.",
        version=version("suffice"),
        # Both of these pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.waiters = CapacityLimiter(MAX_WAITERS)
    app.state.rate = RateLimit(requests_per_second)
    app.state.metrics = operations.Metrics(service)
    app.state.stopping = False
    app.add_middleware(operations.Observed, metrics=app.state.metrics)
    problems.install(app)
    for router in (
        routes.reading,
        routes.training,
        parts.router,
        admin.router,
        operations.scraping,
        operations.probes,
    ):
        app.include_router(router, responses={"4XX": refusal, "5XX": refusal})
    console.install(app)
    return app
