"""The pages that a viewer may read: peers, studies, reports and what was released."""

import math
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Request, Response

from suffice_common.errors import NotFound
from suffice_common.privacy import THRESHOLD_SHARE, Cost, epsilon_of
from suffice_common.protocol import DatasetOffer
from suffice_common.report.model import model_report, model_values
from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import Coordinator
from suffice_coordinator.console.guard import pages_for
from suffice_coordinator.console.pages import download, page
from suffice_coordinator.status import State

ROWS = 50  # of a list or a table, on one page
COLUMNS = 40  # of a released table, which may have thousands
# Seconds between reloads. An owner's approval takes minutes at the least.
REFRESH = {State.QUEUED: 2, State.RUNNING: 2, State.AWAITING_APPROVAL: 15}

PageNumber = Annotated[int, Query(ge=1)]

viewer = pages_for(Role.VIEWER)


@dataclass(frozen=True)
class Window:
    """One page of `total` things."""

    number: int
    size: int
    total: int

    @property
    def last(self) -> int:
        return max(math.ceil(self.total / self.size), 1)

    @property
    def places(self) -> range:
        return range(self.total)[(self.number - 1) * self.size :][: self.size]


@viewer.get("/peers")
def peers(request: Request, service: Coordinator) -> Response:
    return page(request, "peers", peers=service.peers(), epsilon=_epsilon)


@viewer.get("/studies")
def studies(request: Request, service: Coordinator, before: str | None = None) -> Response:
    found = service.studies(ROWS + 1, before)
    older = found[ROWS - 1].id if len(found) > ROWS else None
    return page(request, "studies", studies=found[:ROWS], older=older, before=before)


@viewer.get("/studies/{study_id}")
def study(request: Request, service: Coordinator, study_id: str, paused: bool = False) -> Response:
    status = service.study(study_id)
    if status.state is State.SUCCEEDED:
        return page(request, "report", status=status, **model_values(service.model(study_id)))
    refresh = None if paused else REFRESH.get(status.state)
    return page(request, "progress", status=status, refresh=refresh)


@viewer.get("/studies/{study_id}/model.json")
def model(service: Coordinator, study_id: str) -> Response:
    text = service.model(study_id).model_dump_json() + "\n"
    return download(text, "model.json", "application/json")


@viewer.get("/studies/{study_id}/report.html")
def report(service: Coordinator, study_id: str) -> Response:
    return download(model_report(service.model(study_id)), "report.html", "text/html")


@viewer.get("/studies/{study_id}/releases")
def releases(request: Request, service: Coordinator, study_id: str) -> Response:
    tables = service.releases(study_id)
    return page(request, "releases", status=service.study(study_id), tables=tables)


@viewer.get("/studies/{study_id}/releases/{peer}/{name}")
def release(
    request: Request,
    service: Coordinator,
    study_id: str,
    peer: str,
    name: str,
    down: PageNumber = 1,
    across: PageNumber = 1,
) -> Response:
    table = service.release(study_id, peer, name)
    # The leading columns of text name a row, so every page has them.
    first = table.rows[0] if table.rows else ()
    heads = next((place for place, cell in enumerate(first) if not isinstance(cell, str)), 0)
    rows = Window(down, ROWS, len(table.rows))
    columns = Window(across, COLUMNS, len(table.columns) - heads)
    if down > rows.last or across > columns.last:
        raise NotFound("the table has no such page. Go back to its first.")
    status = service.study(study_id)
    return page(
        request, "release", status=status, table=table, heads=heads, rows=rows, columns=columns
    )


def _epsilon(rho: float, dataset: DatasetOffer) -> float:
    return epsilon_of(Cost(rho=rho, delta=THRESHOLD_SHARE * dataset.delta), dataset.delta)
