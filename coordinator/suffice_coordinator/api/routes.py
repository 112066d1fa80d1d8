"""The routes of viewers and analysts. Each is one call of the service."""

import time
from http import HTTPStatus
from typing import Annotated

from anyio import to_thread
from fastapi import Body, Header, Query, Request, Response

from suffice_common.model import ModelFile
from suffice_common.study import Refit, Study
from suffice_coordinator.access import Role, Token
from suffice_coordinator.api import examples
from suffice_coordinator.api.guard import Caller, Coordinator, router_for
from suffice_coordinator.listings import PeerList, StudyList
from suffice_coordinator.methods.forecast import Forecast
from suffice_coordinator.methods.released import ReleasedTable, TableList
from suffice_coordinator.predictions import Cases, Predictions
from suffice_coordinator.status import PeerStatus, State, StudyStatus

MAX_WAIT = 600  # seconds; few proxies hold a silent request for longer

StudyBody = Annotated[Study, Body(openapi_examples=examples.STUDIES)]
Wait = Annotated[
    float,
    Query(ge=0, le=MAX_WAIT, description="Answer when the study ends, or after so many seconds."),
]
IdempotencyKey = Annotated[
    str | None,
    Header(pattern=r"^[ -~]{1,255}$", description="Makes the request safe to send again."),
]

reading, training = router_for(Role.VIEWER), router_for(Role.ANALYST)


@reading.get("/me", tags=["tokens"])
def get_own_token(caller: Caller) -> Token:
    """The name, the role and the end of the token that asks."""
    return caller


@reading.get("/peers", tags=["peers"])
def list_peers(service: Coordinator) -> PeerList:
    """Every peer, with the columns and the budget that it offers now."""
    return PeerList(peers=service.peers())


@reading.get("/peers/{name}", tags=["peers"])
def get_peer(service: Coordinator, name: str) -> PeerStatus:
    """One peer, with the columns and the budget that it offers now."""
    return service.peer(name)


@training.post("/studies/check", tags=["studies"])
def check_study(service: Coordinator, study: StudyBody) -> Forecast:
    """The cost and noise of a study, or the error that creating it would meet. Spends nothing."""
    return service.check(study)


@training.post("/studies", tags=["studies"], status_code=HTTPStatus.ACCEPTED)
async def create_study(
    service: Coordinator,
    caller: Caller,
    request: Request,
    response: Response,
    study: StudyBody,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> StudyStatus:
    """Start training. This spends privacy budget at every peer of the study."""
    status = await to_thread.run_sync(
        lambda: service.create(study, idempotency_key, by=caller.actor)
    )
    response.headers["Location"] = _location(status)
    return await get_study(service, request, status.id, wait) if wait else status


@reading.get("/studies", tags=["studies"])
def list_studies(
    service: Coordinator,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    before: str | None = None,
    state: State | None = None,
) -> StudyList:
    """Studies, newest first."""
    found = service.studies(limit + 1, before, state)
    return StudyList(
        studies=found[:limit], next=found[limit - 1].id if len(found) > limit else None
    )


@reading.get("/studies/{study_id}", tags=["studies"])
async def get_study(
    service: Coordinator, request: Request, study_id: str, wait: Wait = 0
) -> StudyStatus:
    """A study's state and progress, and its failure if it has failed."""
    deadline = time.monotonic() + wait
    while True:  # a second at a time, so that a client that has left holds no thread
        seconds = min(deadline - time.monotonic(), 1.0)
        waiters = request.app.state.waiters if wait else None
        status = await to_thread.run_sync(service.study, study_id, seconds, limiter=waiters)
        over = time.monotonic() >= deadline or request.app.state.stopping
        if status.finished or over or await request.is_disconnected():
            return status


@training.post("/studies/{study_id}/cancel", tags=["studies"])
def cancel_study(service: Coordinator, caller: Caller, study_id: str) -> StudyStatus:
    """Stop a study. Its unspent budget returns; what it has spent stays spent."""
    return service.cancel(study_id, by=caller.actor)


@reading.get("/studies/{study_id}/model", tags=["models"])
def get_model(service: Coordinator, study_id: str) -> ModelFile:
    """The model file, which `suffice predict` reads."""
    return service.model(study_id)


@training.post("/studies/{study_id}/predict", tags=["models"])
def predict(
    service: Coordinator,
    study_id: str,
    cases: Annotated[Cases, Body(openapi_examples=examples.CASES)],
) -> Predictions:
    """Each row's likeliest class and probabilities. The rows are not stored."""
    return service.predict(study_id, cases)


@training.post("/studies/{study_id}/refit", tags=["models"], status_code=HTTPStatus.CREATED)
def refit(
    service: Coordinator,
    caller: Caller,
    response: Response,
    study_id: str,
    changes: Annotated[Refit, Body(openapi_examples=examples.REFITS)],
) -> StudyStatus:
    """A new study, solved from this one's releases. It costs no privacy and needs no peer."""
    status = service.refit(study_id, changes, by=caller.actor)
    response.headers["Location"] = _location(status)
    return status


@reading.get("/studies/{study_id}/releases", tags=["releases"])
def list_releases(service: Coordinator, study_id: str) -> TableList:
    """What left the peers, however the study ended: rados, edge sums and label proportions."""
    return TableList(tables=service.releases(study_id))


@reading.get("/studies/{study_id}/releases/{peer}/{name}", tags=["releases"])
def get_release(service: Coordinator, study_id: str, peer: str, name: str) -> ReleasedTable:
    """One table of one peer."""
    return service.release(study_id, peer, name)


def _location(status: StudyStatus) -> str:
    return f"{reading.prefix}/studies/{status.id}"
