"""The web console: pages made on the server, as one more client of the service and its roles."""

from fastapi import FastAPI

from suffice_coordinator.console import admin, entrance, studies, training
from suffice_coordinator.console.sessions import Sessions


def install(app: FastAPI) -> None:
    app.state.sessions = Sessions()
    for router in (
        entrance.door,
        entrance.anyone,
        training.analyst,  # before the viewer's, which would take "new" for a study's ID
        studies.viewer,
        admin.router,
        entrance.last,
    ):
        app.include_router(router, include_in_schema=False)
