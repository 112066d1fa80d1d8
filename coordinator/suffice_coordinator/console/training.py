"""The pages of an analyst: compose a study, see its cost, run it, cancel it, refit it."""

from collections import Counter
from collections.abc import Sequence

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from suffice_common.cells import fold
from suffice_common.errors import InvalidRequest, SufficeError
from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import Caller, Coordinator
from suffice_coordinator.console import forms
from suffice_coordinator.console.guard import Form, pages_for
from suffice_coordinator.console.pages import go_to, page
from suffice_coordinator.console.sessions import new_key
from suffice_coordinator.service import Service
from suffice_coordinator.status import PeerStatus

analyst = pages_for(Role.ANALYST)


@analyst.get("/studies/new")
def compose(request: Request, service: Coordinator) -> Response:
    return _composer(request, service, QueryParams())


@analyst.post("/studies/new")
def compose_again(request: Request, service: Coordinator, form: Form) -> Response:
    return _composer(request, service, form)


@analyst.post("/studies/check")
def check(request: Request, service: Coordinator, form: Form) -> Response:
    """The forecast has a page with no box to edit, so what runs is what was priced."""
    try:
        study = forms.study_of(form)
        forecast = service.check(study)
    except SufficeError as error:
        return _composer(request, service, form, error)
    return page(request, "forecast", form=form, study=study, forecast=forecast, once=new_key())


@analyst.post("/studies")
def run(request: Request, service: Coordinator, caller: Caller, form: Form) -> Response:
    """`once` keeps a double click from spending twice."""
    once = form.get("once", "")
    if len(once) != len(new_key()) or not once.isprintable():
        raise InvalidRequest("this study has not been priced. Check its cost first.")
    try:
        status = service.create(forms.study_of(form), once, by=caller.actor)
    except SufficeError as error:
        return _composer(request, service, form, error)
    return go_to(f"/studies/{status.id}")


@analyst.post("/studies/{study_id}/cancel")
def cancel(service: Coordinator, caller: Caller, study_id: str) -> Response:
    return go_to(f"/studies/{service.cancel(study_id, by=caller.actor).id}")


@analyst.get("/studies/{study_id}/refit")
def refit_form(request: Request, service: Coordinator, study_id: str) -> Response:
    return _refitter(request, service, study_id, QueryParams())


@analyst.post("/studies/{study_id}/refit")
def refit(
    request: Request, service: Coordinator, caller: Caller, study_id: str, form: Form
) -> Response:
    try:
        changes = forms.refit_of(form, service.model(study_id))
        return go_to(f"/studies/{service.refit(study_id, changes, by=caller.actor).id}")
    except SufficeError as error:
        return _refitter(request, service, study_id, form, error)


def _composer(
    request: Request, service: Service, form: QueryParams, error: SufficeError | None = None
) -> Response:
    peers = service.peers()
    holders = _holders(peers)
    common = [name for name, count in holders.items() if count > 1]
    return page(
        request, "compose", error, form=form, peers=peers, columns=list(holders), common=common
    )


def _refitter(
    request: Request,
    service: Service,
    study_id: str,
    form: QueryParams,
    error: SufficeError | None = None,
) -> Response:
    status, model = service.study(study_id), service.model(study_id)
    rates = [(forms.rate_box(*pair), *pair, n) for pair, n in forms.noise_rates(model).items()]
    return page(request, "refit", error, form=form, status=status, model=model, rates=rates)


def _holders(peers: Sequence[PeerStatus]) -> dict[str, int]:
    """How many peers offer each column, under one of its spellings."""
    offers = [{fold(c): c for dataset in peer.datasets for c in dataset.columns} for peer in peers]
    spelling = {key: name for offer in offers for key, name in offer.items()}
    counts = Counter(key for offer in offers for key in offer)
    return {spelling[key]: count for key, count in counts.items()}
