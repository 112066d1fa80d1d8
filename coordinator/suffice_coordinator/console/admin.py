"""The pages of an admin: invitations, tokens and the audit log."""

from typing import Annotated

from fastapi import Query, Request, Response
from starlette.datastructures import QueryParams

from suffice_common.errors import InvalidRequest
from suffice_coordinator.access import InvitationRequest, Role, TokenRequest
from suffice_coordinator.api.guard import Caller, Coordinator
from suffice_coordinator.console.forms import document
from suffice_coordinator.console.guard import Form, pages_for
from suffice_coordinator.console.pages import go_to, page
from suffice_coordinator.console.studies import ROWS

router = pages_for(Role.ADMIN)


@router.get("/invitations")
def invitations(request: Request, service: Coordinator) -> Response:
    return page(request, "invitations", form=QueryParams(), listed=service.admin.invitations())


@router.post("/invitations")
def invite(request: Request, service: Coordinator, caller: Caller, form: Form) -> Response:
    try:
        asked = document(InvitationRequest, form)
    except InvalidRequest as error:
        return page(request, "invitations", error, form=form, listed=service.admin.invitations())
    issued, listed = service.admin.invite(asked, caller.actor), service.admin.invitations()
    return page(request, "invitations", form=QueryParams(), listed=listed, issued=issued)


@router.post("/invitations/{invitation_id}/revoke")
def revoke_invitation(service: Coordinator, caller: Caller, invitation_id: str) -> Response:
    service.admin.revoke_invitation(invitation_id, caller.actor)
    return go_to("/invitations")


@router.get("/tokens")
def tokens(request: Request, service: Coordinator) -> Response:
    return page(request, "tokens", form=QueryParams(), listed=service.admin.tokens())


@router.post("/tokens")
def issue_token(request: Request, service: Coordinator, caller: Caller, form: Form) -> Response:
    try:
        asked = document(TokenRequest, form)
    except InvalidRequest as error:
        return page(request, "tokens", error, form=form, listed=service.admin.tokens())
    issued = service.admin.issue_token(asked, caller.actor)
    return page(request, "tokens", form=QueryParams(), listed=service.admin.tokens(), issued=issued)


@router.post("/tokens/{name}/revoke")
def revoke_token(service: Coordinator, caller: Caller, name: str) -> Response:
    service.admin.revoke_token(name, caller.actor)
    return go_to("/tokens")


@router.get("/audit")
def audit(
    request: Request,
    service: Coordinator,
    before: Annotated[int | None, Query(ge=1, lt=1 << 31)] = None,
    verify: bool = False,
) -> Response:
    head = service.admin.verify_audit() if verify else None
    records = service.admin.audit_records(ROWS, before)
    return page(request, "audit", records=records, before=before, head=head)
